/** What the guide's examples take as given. */

import type { Workspace } from "artifactr-sdk";

declare global {
  interface Doc {
    title?: string;
    text: string;
  }
  interface Plan {
    goal?: string;
    tasks: Record<string, { title: string; status?: "todo" | "doing" | "done" }>;
  }
  const ws: Workspace;
  const url: string;
  function getToken(): Promise<string>;
  function render(what: unknown): void;
}

declare module "artifactr-sdk" {
  interface Register {
    kinds: { doc: Doc; plan: Plan };
  }
}
