// One request to the server, for tabs and for the worker that they share.

import { TRANSIENT } from "./verbs.js";

/** @typedef {{code: string, message: string}} Failure */

export const UNREACHABLE = { code: "unreachable", message: "The server does not answer." };

/** @param {number} ms */
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** `randomUUID` is missing on plain HTTP. */
export const newKey = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(8)), (byte) => byte.toString(16).padStart(2, "0")).join("");

export class ApiError extends Error {
  /**
   * @param {Failure} failure
   * @param {boolean} isOutcomeUnknown Whether the command may have taken effect all the same.
   */
  constructor({ code, message }, isOutcomeUnknown = false) {
    super(message);
    this.code = code;
    this.isTransient = TRANSIENT.includes(code);
    this.isOutcomeUnknown = isOutcomeUnknown;
  }
}

/**
 * Gives what `read` makes of a successful response. All else, a proxy's own error page too, throws an ApiError.
 * @template T
 * @param {string} route
 * @param {RequestInit} options
 * @param {(response: Response) => Promise<T>} read
 */
export async function request(route, options, read) {
  let failure = UNREACHABLE;
  try {
    const response = await fetch(new URL(`../../api/${route}`, import.meta.url), options);
    if (response.ok) return await read(response);
    const { error } = await response.json();
    if (error.code && error.message) failure = error;
  } catch {
    // No answer, or none of Remit's.
  }
  throw new ApiError(failure);
}
