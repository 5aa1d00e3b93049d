/** One person at the example app, who finds things by their roles and names as a screen reader would. */

import type { BrowserContext, Locator, Page, WebSocketRoute } from "playwright-core";
import { expect } from "vitest";

export const eventually = <T>(read: () => Promise<T>) => expect.poll(read, { timeout: 30_000 });

export const shows = (locator: Locator, text: string) => eventually(() => locator.innerText()).toContain(text);

export class Person {
  /** Uncaught errors, and dialogs that a script opened. */
  readonly surprises: string[] = [];
  private readonly sockets: WebSocketRoute[] = [];
  private isOffline = false;

  private constructor(readonly page: Page) {}

  static async open(context: BrowserContext, link: string): Promise<Person> {
    const person = new Person(await context.newPage());
    const { page, surprises, sockets } = person;
    page.on("pageerror", (error) => surprises.push(String(error)));
    page.on("dialog", (dialog) => {
      if (dialog.type() !== "beforeunload") surprises.push(dialog.message());
      void dialog.accept();
    });
    await page.routeWebSocket(/stream/, (socket) => {
      if (person.isOffline) return socket.close();
      socket.connectToServer();
      sockets.push(socket);
    });
    await page.goto(link);
    return person;
  }

  readonly header = () => this.page.getByRole("banner");
  readonly main = () => this.page.getByRole("main");
  readonly log = () => this.page.getByRole("log");
  readonly field = (name: string) => this.page.getByRole("textbox", { name, exact: true });
  readonly button = (name: string | RegExp) => this.page.getByRole("button", { name, exact: true });
  readonly click = (name: string | RegExp) => this.button(name).click();
  readonly saved = () => shows(this.header(), "Online · Saved");

  /** The editor's text. */
  async text(): Promise<string> {
    return (await this.field("Text").locator(".cm-line").allTextContents()).join("\n");
  }

  /** Presses `keys` in the editor to move its cursor, then types. */
  async write(keys: string[], text: string): Promise<void> {
    for (const key of keys) await this.field("Text").press(key);
    await this.page.keyboard.type(text);
  }

  async say(message: string): Promise<void> {
    await this.field("Message").fill(message);
    await this.field("Message").press("Enter");
  }

  async setOffline(isOffline: boolean): Promise<void> {
    this.isOffline = isOffline;
    await this.page.context().setOffline(isOffline);
    if (isOffline) await Promise.all(this.sockets.splice(0).map((socket) => socket.close()));
    await shows(this.header(), isOffline ? "Offline" : "Online");
  }
}
