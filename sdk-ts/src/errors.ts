import type { Attempted, Rejection } from "./generated/wire.js";
import type { ErrorCode, Problem } from "./types.js";

/** Every failure of the SDK. */
export class ArtifactrError extends Error {
  override readonly name = "ArtifactrError";
  readonly code: ErrorCode;
  /** The refusal, if `code` is `rejected`. */
  readonly rejection: Rejection | null;
  /** The command or edit that did not land, so that it can be offered back to its author. */
  readonly attempted: Attempted | null;

  constructor(problem: Problem, attempted: Attempted | null = null) {
    super(problem.message);
    this.code = problem.code;
    this.rejection = problem.rejection;
    this.attempted = attempted;
  }
}

export function failure(code: ErrorCode, message: string, attempted?: Attempted | null): ArtifactrError {
  return new ArtifactrError({ code, message, rejection: null }, attempted);
}

export function invalid(message: string, attempted?: Attempted | null): ArtifactrError {
  return failure("invalid", message, attempted);
}

export function notFound(entity: "artifact" | "proposal", id: string): ArtifactrError {
  const message = `there is no ${entity} \`${id}\` in the view`;
  return new ArtifactrError({ code: "rejected", message, rejection: { type: "not_found", message, entity, id } });
}

/** An error's message with its cause's, which is where Node's `fetch` says what went wrong. */
export function describe(error: unknown): string {
  const { message, cause } = Object(error) as Partial<Error>;
  return (message || String(error)) + (cause ? `: ${describe(cause)}` : "");
}
