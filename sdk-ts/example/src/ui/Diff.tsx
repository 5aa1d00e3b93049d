import { unifiedMergeView } from "@codemirror/merge";
import { EditorState } from "@codemirror/state";
import { EditorView } from "@codemirror/view";
import { useLayoutEffect, useRef } from "react";

/** Without a final line break, text added at the end would also mark the line before it. */
const terminated = (text: string) => text.replace(/(?<=[^\n])$/, "\n");

export function Diff({ before, after }: { before: string; after: string }) {
  const parent = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const extensions = [
      unifiedMergeView({
        original: terminated(before),
        mergeControls: false,
        gutter: false,
        collapseUnchanged: { margin: 2 },
      }),
      EditorState.readOnly.of(true),
      EditorView.lineWrapping,
      EditorView.contentAttributes.of({ "aria-label": "Changes" }),
    ];
    const view = new EditorView({ parent: parent.current ?? undefined, doc: terminated(after), extensions });
    return () => view.destroy();
  }, [before, after]);
  return <div className="diff" ref={parent} />;
}
