import { Field } from "../ui/Field";
import { MarkdownEditor } from "../ui/MarkdownEditor";
import type { Kind } from ".";

/** Fields are optional because a proposal's data has not been given its defaults yet. */
type Doc = { title?: string; text?: string };

export const doc: Kind<Doc> = {
  label: "Document",
  blank: { title: "", text: "" },
  title: ({ title, text = "" }) => title || (/^#+ +(.+)/.exec(text)?.[1] ?? ""),
  asText: ({ title, text = "" }) => (title ? `Title: ${title}\n\n${text}` : text),

  Editor: ({ data, edit, readOnly }) => (
    <>
      <Field
        label="Title"
        className="name"
        value={data.title ?? ""}
        readOnly={readOnly}
        onChange={(title) => edit((draft) => Object.assign(draft, { title }))}
      />
      <MarkdownEditor
        value={data.text ?? ""}
        readOnly={readOnly}
        onChange={(text) => edit((draft) => Object.assign(draft, { text }))}
      />
    </>
  ),
};
