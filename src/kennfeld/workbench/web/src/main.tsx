import "./styles/tokens.css";
import "./styles/base.css";
import { render } from "preact";
import { App } from "./app/App";
import { AppContext, createAppState } from "./state/app";

render(
  <AppContext.Provider value={createAppState()}>
    <App />
  </AppContext.Provider>,
  document.body,
);
