import { ApiError, errorOf, NO_ANSWER } from "./client";

interface Options {
  token: string;
  /** The file goes beside this study. */
  study?: string;
  /** Gets the share that has been sent. */
  onProgress?: (share: number) => void;
}

/** Copy a file into the served folder. Resolves to its name there. `fetch` cannot tell an upload's progress. */
export function uploadFile(file: File, { token, study, onProgress }: Options): Promise<string> {
  const query = new URLSearchParams(study ? { name: file.name, study } : { name: file.name });
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("PUT", `/api/upload?${query}`);
    request.setRequestHeader("X-Token", token);
    request.responseType = "json";
    request.upload.onprogress = (event) => onProgress?.(event.loaded / (event.total || 1));
    request.onerror = () => {
      // The server may also hang up on a file that it refuses, before the browser has sent all of it.
      reject(new ApiError(`${file.name} could not be copied; it may be too large. If not: ${NO_ANSWER}`, 0));
    };
    request.onload = () => {
      if (request.status === 200) resolve(request.response.name);
      else reject(errorOf(request.status, request.response));
    };
    request.send(file);
  });
}
