/** An editor with an input for each line of each document. The options of `connect` are the URL's fragment. */

import { useArtifact, useStatus, useWorkspace, WorkspaceProvider } from "artifactr-sdk/react";
import { createElement as h, StrictMode } from "react";
import { createRoot } from "react-dom/client";

const options = JSON.parse(decodeURIComponent(location.hash.slice(1)));
const root = createRoot(document.getElementById("root"));
Object.assign(window, { renders: { doc: 0, other: 0 }, failures: [], show, unmount: () => root.unmount() });

function Lines({ id }) {
  const ws = useWorkspace();
  const lines = useArtifact(id)?.data.text.split("\n") ?? [];
  window.renders[id] += 1;
  const write = (at, line) =>
    ws.edit(id, (doc) => {
      doc.text = doc.text.split("\n").with(at, line).join("\n");
    });
  return lines.map((value, at) =>
    h("input", { key: at, id: `${id}-${at}`, value, onChange: (event) => write(at, event.target.value) }),
  );
}

function Status() {
  window.ws = useWorkspace();
  return h("output", { id: useStatus().state }, "status");
}

function show(changes) {
  const props = { ...options, ...changes, onError: (error) => window.failures.push(error.message) };
  const children = [h(Status), h(Lines, { id: "doc" }), h(Lines, { id: "other" })];
  root.render(h(StrictMode, null, h(WorkspaceProvider, props, ...children)));
}

show({});
