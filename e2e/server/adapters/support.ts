/** What the adapters' tests share. */

import type { Json } from "../../support/client.ts";

/** The events of one type in a log, or among a stream's frames. */
export const eventsOf = (log: Json[], type: string): Json[] =>
  log.map((envelope) => envelope.event).filter((event) => event?.type === type);

/** What the agent said. */
export const replies = (log: Json[]): string[] =>
  eventsOf(log, "message_posted").flatMap((message) => (message.run_id ? [message.content] : []));
