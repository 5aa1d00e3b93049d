const { render, screen } = require("@testing-library/react");
const { connect } = require("artifactr-sdk");
const { useArtifact, WorkspaceProvider } = require("artifactr-sdk/react");
const { createElement: h } = require("react");

const options = JSON.parse(process.env.SDK_OPTIONS);
const Text = () => h("p", null, useArtifact("doc")?.data.text);

test("a component shows another client's edit", async () => {
  render(h(WorkspaceProvider, options, h(Text)));
  await screen.findByText("start", {}, { timeout: 30_000 });

  const ws = connect(options);
  const edit = ws.edit("doc", (doc) => Object.assign(doc, { text: "start, from Jest" }));
  await screen.findByText("start, from Jest", {}, { timeout: 30_000 });
  await edit;
  expect(ws.status.transport).toBe("websocket");
  await ws.close();
}, 90_000);
