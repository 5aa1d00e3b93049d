/** Node's build takes these from here, since Jest's jsdom environment has no such globals. */
export { TextDecoder, TextEncoder } from "node:util";
