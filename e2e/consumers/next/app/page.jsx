import { connect } from "artifactr-sdk";
import { WorkspaceProvider } from "artifactr-sdk/react";
import { Editor } from "./editor.jsx";

export const dynamic = "force-dynamic";

/** A server component that reads the workspace itself, around a client component that edits it. */
export default async function Page() {
  const options = JSON.parse(process.env.SDK_OPTIONS);
  const ws = connect(options);
  await ws.ready;
  await ws.close();
  return (
    <WorkspaceProvider {...options}>
      <h1>{ws.artifact("doc").data.text}</h1>
      <Editor />
    </WorkspaceProvider>
  );
}
