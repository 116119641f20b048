/** A menu that opens on the press may swallow the release. */
const MAX_PRESS_MS = 500;

/**
 * Do something now or, while the mouse button is down, when it is released.
 * A field that saves as it is left may add a row or a message. That must not move what is being clicked.
 */
export function afterPress(action: () => void): void {
  if (!document.querySelector(":active")) {
    action();
    return;
  }
  const timer = setTimeout(finish, MAX_PRESS_MS);
  addEventListener("pointerup", finish, true);
  function finish(): void {
    clearTimeout(timer);
    removeEventListener("pointerup", finish, true);
    action();
  }
}
