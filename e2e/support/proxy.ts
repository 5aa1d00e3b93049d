/** A TCP proxy on loopback whose connections can be cut, or made to drop every byte in silence. */

import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

export type Side = "client" | "server";

/** One connection through the proxy. */
export class Link {
  /** The sides whose bytes are dropped. Their closing is not passed on either, as on a dead network. */
  readonly muted = new Set<Side>();

  constructor(private readonly sockets: Record<Side, Socket>) {}

  /** Drops whatever these sides send from now on. */
  mute(sides: Side[] = ["client", "server"]): void {
    for (const side of sides) this.muted.add(side);
  }

  /** Closes both ends at once. */
  cut(): void {
    this.sockets.client.destroy();
    this.sockets.server.destroy();
  }
}

export class TcpProxy {
  /** The target's URL with the proxy's port. */
  url = "";
  readonly links = new Set<Link>();
  /** How many connections have come, refused ones too. */
  connections = 0;
  /** What becomes of new connections. */
  admission: "pass" | "refuse" | "mute" = "pass";
  /** Sees each chunk before it is passed on, and may mute or cut its link first. */
  inspect?: (bytes: Buffer, from: Side, link: Link) => void;
  private readonly listener = createServer({ noDelay: true, allowHalfOpen: true }, (client) => this.accept(client));

  /** New connections go to `target`, which may be changed. */
  private constructor(public target: string) {}

  /** `target` is any URL with a port on loopback, such as a server's or a database's. */
  static async start(target: string): Promise<TcpProxy> {
    const proxy = new TcpProxy(target);
    await once(proxy.listener.listen(0, "127.0.0.1"), "listening");
    proxy.url = target.replace(`:${new URL(target).port}`, `:${(proxy.listener.address() as AddressInfo).port}`);
    return proxy;
  }

  /** Closes every connection. New ones pass. */
  cut(): void {
    for (const link of this.links) link.cut();
  }

  /** Makes every connection silent for good. New ones pass. */
  mute(sides?: Side[]): void {
    for (const link of this.links) link.mute(sides);
  }

  /** Closes every connection, and each new one until `heal`. */
  refuse(): void {
    this.admission = "refuse";
    this.cut();
  }

  /** Makes every connection silent for good, and each new one until `heal`. */
  blackHole(): void {
    this.admission = "mute";
    this.mute();
  }

  /** Lets new connections pass again. */
  heal(): void {
    this.admission = "pass";
  }

  async close(): Promise<void> {
    this.refuse();
    await new Promise((resolve) => this.listener.close(resolve));
  }

  private accept(client: Socket): void {
    this.connections += 1;
    if (this.admission === "refuse") {
      client.destroy();
      return;
    }
    const port = Number(new URL(this.target).port);
    const server = connect({ host: "127.0.0.1", port, noDelay: true, allowHalfOpen: true });
    const link = new Link({ client, server });
    this.links.add(link);
    if (this.admission === "mute") link.mute();
    this.carry(link, "client", client, server);
    this.carry(link, "server", server, client);
  }

  private carry(link: Link, side: Side, from: Socket, to: Socket): void {
    from.on("data", (bytes: Buffer) => {
      if (!link.muted.has(side)) this.inspect?.(bytes, side, link);
      if (!link.muted.has(side) && to.writable && !to.write(bytes)) from.pause();
    });
    to.on("drain", () => from.resume());
    from.on("error", () => {});
    from.on("end", () => (link.muted.has(side) ? from.destroy() : to.end()));
    from.on("close", () => {
      if (!link.muted.has(side)) to.destroySoon();
      to.resume();
      if (to.destroyed) this.links.delete(link);
    });
  }
}
