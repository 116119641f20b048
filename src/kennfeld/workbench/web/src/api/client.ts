/** Typed requests to the server. */
import createClient, { type Client } from "openapi-fetch";
import type { components, paths } from "./generated";

/** The server's pydantic models, by their names. */
export type Schemas = components["schemas"];
export type Api = Client<paths>;

/** Something that the user did cannot be done, and the message says why. It is no fault of the page. */
export class Refusal extends Error {}

const CONFLICT = 409;
const FORBIDDEN = 403;

/** The server refused a request. The status is 0 if it did not answer. */
export class ApiError extends Refusal {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }

  /** Was the study changed by someone else in the meantime? */
  get isConflict(): boolean {
    return this.status === CONFLICT;
  }

  /** Is the server gone, or is another one with another token in its place? */
  get isDisconnected(): boolean {
    return this.status === 0 || this.status === FORBIDDEN;
  }
}

export const NO_ANSWER =
  "The server does not answer. Start it again with “kennfeld serve”; your edits are saved.";

export function createApi(token: string): Api {
  return createClient<paths>({ headers: { "X-Token": token } });
}

/** The data of a request's answer. Any other outcome is thrown as an `ApiError`. */
export async function answer<Data>(
  request: Promise<{ data?: Data; error?: unknown; response: Response }>,
): Promise<Data> {
  const { data, error, response } = await request.catch(() => {
    throw new ApiError(NO_ANSWER, 0);
  });
  if (!response.ok) throw errorOf(response.status, error);
  return data as Data;
}

/** The error for an answer with this status and this parsed body. */
export function errorOf(status: number, body: unknown): ApiError {
  const hasMessage = typeof body === "object" && body !== null && "message" in body;
  return new ApiError(
    hasMessage ? String(body.message) : "kennfeld failed; the terminal shows where.",
    status,
  );
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
