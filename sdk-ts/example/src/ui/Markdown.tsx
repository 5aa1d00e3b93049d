import { memo, type ReactNode } from "react";
import ReactMarkdown, { type Components } from "react-markdown";
import remarkGfm from "remark-gfm";

/** `href` is empty if its scheme could run code. */
function Link({ href, children }: { href?: string; children?: ReactNode }) {
  if (!href) return children;
  return (
    <a href={href} target="_blank" rel="noreferrer">
      {children}
    </a>
  );
}

// An image is only linked to: loading it would let whoever steers an agent send a document out in the URL.
const COMPONENTS: Components = { a: Link, img: ({ src, alt }) => <Link href={src}>{alt || src}</Link> };

/** Markdown becomes React elements and never an HTML string, so any HTML in it stays text. */
export const Markdown = memo(({ text }: { text: string }) => (
  <div className="markdown">
    <ReactMarkdown remarkPlugins={[remarkGfm]} components={COMPONENTS}>
      {text}
    </ReactMarkdown>
  </div>
));
