import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { markdownKeymap, markdownLanguage } from "@codemirror/lang-markdown";
import { syntaxHighlighting } from "@codemirror/language";
import { Compartment, EditorState, Transaction } from "@codemirror/state";
import { EditorView, keymap, placeholder } from "@codemirror/view";
import { tagHighlighter, tags } from "@lezer/highlight";
import { useEffectEvent, useLayoutEffect, useRef } from "react";
import { changesBetween } from "./changes";

const access = new Compartment();

const SETUP = [
  history(),
  // Tab is left unbound, so that it moves on to the next control.
  keymap.of([...markdownKeymap, ...defaultKeymap, ...historyKeymap]),
  markdownLanguage,
  syntaxHighlighting(
    tagHighlighter([
      { tag: tags.heading1, class: "md-title" },
      { tag: tags.heading, class: "md-heading" },
      { tag: tags.strong, class: "md-strong" },
      { tag: tags.emphasis, class: "md-emphasis" },
      { tag: tags.monospace, class: "md-code" },
      { tag: [tags.processingInstruction, tags.url], class: "muted" },
    ]),
  ),
  placeholder("Write in Markdown…"),
  EditorView.lineWrapping,
  EditorView.contentAttributes.of({ "aria-label": "Text", spellcheck: "true" }),
  // By default CRLF would be read as LF, and the first key would rewrite every line of such a document.
  EditorState.lineSeparator.of("\n"),
  EditorView.clipboardInputFilter.of((text) => text.replace(/\r\n?/g, "\n")),
  access.of([]),
];

interface Props {
  value: string;
  onChange: (value: string) => void;
  readOnly: boolean;
}

export function MarkdownEditor({ value, onChange, readOnly }: Props) {
  const parent = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(null);
  const typed = useEffectEvent(onChange);

  useLayoutEffect(() => {
    const listener = EditorView.updateListener.of(({ transactions, state }) => {
      if (transactions.some((one) => one.docChanged && !one.annotation(Transaction.remote)))
        typed(state.doc.toString());
    });
    view.current = new EditorView({ parent: parent.current ?? undefined, extensions: [SETUP, listener] });
    return () => view.current?.destroy();
  }, []);

  // Others' edits go in as small changes, so the cursor stays by its text and undo takes back only one's own.
  // It is a layout effect so that no key can be pressed on text that the SDK has already moved past.
  useLayoutEffect(() => {
    const shown = view.current?.state.doc.toString() ?? "";
    if (shown === value) return;
    const annotations = [Transaction.remote.of(true), Transaction.addToHistory.of(false)];
    view.current?.dispatch({ changes: changesBetween(shown, value), annotations });
  });

  useLayoutEffect(() => {
    view.current?.dispatch({ effects: access.reconfigure(EditorState.readOnly.of(readOnly)) });
  }, [readOnly]);

  return <div className="editor" ref={parent} />;
}
