import type { Artifact } from "artifactr-sdk";
import { useStatus, useWorkspace } from "artifactr-sdk/react";
import { useState } from "react";
import { History } from "./History";
import { kindOf } from "./kinds";
import { Markdown } from "./ui/Markdown";
import { nameOf } from "./ui/people";
import { Switch } from "./ui/Switch";

export function ArtifactView({ artifact }: { artifact: Artifact }) {
  const { id, kind, data, version, archived, updated_by } = artifact;
  const { Editor, label } = kindOf(kind);
  const ws = useWorkspace();
  const canWrite = useStatus().me?.access === "write";
  const tabs = kind === "doc" ? ["Edit", "Preview", "History"] : [label, "History"];
  const [tab, setTab] = useState(kind === "doc" ? "Edit" : label);

  return (
    <>
      <div className="bar">
        <Switch label="View" options={tabs} value={tab} onChange={setTab} />
        <span className="muted grow end byline">
          {archived ? "Archived" : "Last edited"} by {nameOf(updated_by)}
        </span>
        {canWrite && (
          <button type="button" className="quiet" onClick={() => (archived ? ws.restore(id, version) : ws.archive(id))}>
            {archived ? "Unarchive" : "Archive"}
          </button>
        )}
      </div>
      <div className="page">
        {tab === "History" && <History artifact={artifact} canWrite={canWrite} />}
        {tab === "Preview" && <Markdown text={String(data.text)} />}
        {/* It stays mounted, to keep its cursor and its undo history. */}
        <div hidden={tab !== tabs[0]}>
          <Editor data={data} readOnly={archived || !canWrite} edit={(change) => ws.edit(id, change)} />
        </div>
      </div>
    </>
  );
}
