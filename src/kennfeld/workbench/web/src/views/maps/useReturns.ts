import { useEffect, useState } from "preact/hooks";

/** Counts how often the user has come back to the window. Another program may have changed files meanwhile. */
export function useReturns(): number {
  const [count, setCount] = useState(0);
  useEffect(() => {
    const onFocus = () => setCount((before) => before + 1);
    addEventListener("focus", onFocus);
    return () => removeEventListener("focus", onFocus);
  }, []);
  return count;
}
