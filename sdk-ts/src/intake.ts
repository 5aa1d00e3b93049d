/** Takes calls, and gives them to the machine in order as soon as it can use them. */

import type { Calls } from "./calls.js";
import { ArtifactrError, describe, failure, invalid } from "./errors.js";
import type { Attempted, Input, Outcome } from "./generated/wire.js";
import { faultIn } from "./json.js";
import type { Problem, Status } from "./types.js";

/** A call. It is put into words only when its turn comes, since it may build on the view. */
export interface Request {
  /** Whether the view shows what the call builds on. If not, the call waits for the workspace to load. */
  isReady?(): boolean;
  make(ticket: number): { input: Input; attempted: Attempted | null };
}

interface Target {
  status(): Status;
  isRunning(): boolean;
  /** Throws if the input is malformed. */
  input(input: Input): void;
}

export class Intake {
  private readonly held: [ticket: number, request: Request][] = [];
  private isDrafting = false;
  private isReleasing = false;

  constructor(
    private readonly calls: Calls,
    private readonly limit: number,
    private readonly target: Target,
  ) {}

  call(request: Request): Promise<Outcome | null> {
    const [ticket, promise] = this.calls.open();
    if (this.held.length >= this.limit) {
      this.refuse(ticket, request, failure("outbox_full", "too many calls wait for the workspace to load"));
    } else {
      this.held.push([ticket, request]);
      // A call from inside an edit's function waits for that edit, which would otherwise overwrite it.
      if (!this.isDrafting) this.drain();
    }
    return promise;
  }

  /** The status has changed, so those that wait may go on. */
  release(): void {
    if (this.isReleasing || this.isDrafting) return;
    this.isReleasing = true;
    this.drain();
    this.isReleasing = false;
  }

  private drain(): void {
    for (let next = this.held[0]; next; next = this.held[0]) {
      const [ticket, request] = next;
      const { state, loaded, error } = this.target.status();
      const mustWait = !this.target.isRunning() || (!loaded && request.isReady?.() === false);
      if (mustWait && state !== "stopped" && state !== "closed") return;
      this.held.shift();
      if (mustWait) this.refuse(ticket, request, error ?? failure("closed", "the client is closed"));
      else this.submit(ticket, request);
    }
  }

  private submit(ticket: number, request: Request): void {
    let made: ReturnType<Request["make"]> | undefined;
    try {
      made = this.make(ticket, request);
      this.target.input(made.input);
    } catch (error) {
      // The caller knows a place in what they attempted, and not one in the machine's input.
      const why = (made?.attempted && faultIn(made.attempted)) ?? describe(error);
      this.calls.fail([ticket], made ? invalid(`this cannot be sent: ${why}`, made.attempted) : error);
    }
  }

  private refuse(ticket: number, request: Request, problem: Problem): void {
    let attempted: Attempted | null = null;
    try {
      attempted = this.make(ticket, request).attempted;
    } catch {
      // An edit of what was never loaded has no data to give back.
    }
    this.calls.fail([ticket], new ArtifactrError(problem, attempted));
  }

  private make(ticket: number, request: Request): ReturnType<Request["make"]> {
    this.isDrafting = true;
    try {
      return request.make(ticket);
    } finally {
      this.isDrafting = false;
    }
  }
}
