import { unifiedMergeView } from "@codemirror/merge";
import { EditorState } from "@codemirror/state";
import { EditorView } from "@codemirror/view";
import { useLayoutEffect, useRef } from "react";

export function Diff({ before, after }: { before: string; after: string }) {
  const parent = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const extensions = [
      unifiedMergeView({ original: before, mergeControls: false, gutter: false, collapseUnchanged: { margin: 2 } }),
      EditorState.readOnly.of(true),
      EditorView.lineWrapping,
      EditorView.contentAttributes.of({ "aria-label": "Changes" }),
    ];
    const view = new EditorView({ parent: parent.current ?? undefined, doc: after, extensions });
    return () => view.destroy();
  }, [before, after]);
  return <div className="diff" ref={parent} />;
}
