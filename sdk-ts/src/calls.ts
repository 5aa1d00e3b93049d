/** The promises that callers hold, and where a failure goes if nobody awaits it. */

import { ArtifactrError, describe, invalid } from "./errors.js";
import type { Outcome } from "./generated/wire.js";
import { Listeners } from "./listeners.js";

/** A promise that knows whether anybody waits for it. `await` calls `then` on a subclass. */
class Watched<T> extends Promise<T> {
  isWatched = false;

  static override get [Symbol.species]() {
    return Promise;
  }

  // biome-ignore lint/suspicious/noThenProperty: it is a promise
  override then<A = T, B = never>(
    resolved?: ((value: T) => A | PromiseLike<A>) | null,
    rejected?: ((reason: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    this.isWatched = true;
    return super.then(resolved, rejected);
  }
}

interface Call {
  promise: Watched<Outcome | null>;
  resolve(outcome: Outcome | null): void;
  reject(error: unknown): void;
}

export class Calls {
  readonly errors = new Listeners<[ArtifactrError]>();
  private readonly waiting = new Map<number, Call>();
  private lastTicket = 0;

  open(): [ticket: number, promise: Promise<Outcome | null>] {
    let settlers!: Pick<Call, "resolve" | "reject">;
    const promise = new Watched<Outcome | null>((resolve, reject) => {
      settlers = { resolve, reject };
    });
    promise.catch(() => {});
    promise.isWatched = false;
    this.waiting.set(++this.lastTicket, { promise, ...settlers });
    return [this.lastTicket, promise];
  }

  done(tickets: number[], outcome: Outcome | null): void {
    for (const call of this.take(tickets)) call.resolve(outcome);
  }

  /** `error` is an `ArtifactrError`, or whatever the caller's own function threw. */
  fail(tickets: number[], error: unknown): void {
    const calls = this.take(tickets);
    for (const call of calls) call.reject(error);
    const report = error instanceof ArtifactrError ? error : Object.assign(invalid(describe(error)), { cause: error });
    const isHeard = this.errors.size > 0;
    void Promise.resolve().then(() => this.errors.emit(report));
    if (isHeard) return;
    setTimeout(() => {
      if (this.errors.size === 0 && !calls.some((call) => call.promise.isWatched)) {
        console.error(
          "artifactr: a change did not land, or history did not load. Await the call, or listen with onError.",
          report,
        );
      }
    });
  }

  failAll(error: ArtifactrError): void {
    for (const ticket of [...this.waiting.keys()]) this.fail([ticket], error);
  }

  private take(tickets: number[]): Call[] {
    const calls = tickets.flatMap((ticket) => this.waiting.get(ticket) ?? []);
    for (const ticket of tickets) this.waiting.delete(ticket);
    return calls;
  }
}
