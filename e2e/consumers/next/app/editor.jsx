"use client";

import { useArtifact, useStatus, useWorkspace } from "artifactr-sdk/react";

export function Editor() {
  const [ws, doc, { state }] = [useWorkspace(), useArtifact("doc"), useStatus()];
  const write = (text) => ws.edit("doc", (draft) => Object.assign(draft, { text }));
  return doc ? <input value={doc.data.text} onChange={(event) => write(event.target.value)} /> : <p>{state}</p>;
}
