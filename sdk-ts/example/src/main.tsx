import { WorkspaceProvider } from "artifactr-sdk/react";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { App } from "./App";
import { session } from "./session";
import "./styles/base.css";
import "./styles/layout.css";
import "./styles/content.css";
import "./styles/thread.css";

createRoot(document.getElementById("root") as HTMLElement).render(
  <StrictMode>
    {session.token ? (
      <WorkspaceProvider {...session}>
        <App />
      </WorkspaceProvider>
    ) : (
      <main className="empty">
        <h1>You need a link</h1>
        <p>
          Open one that <code>make run</code> printed, or add <code>#token=…</code> to this address.
        </p>
      </main>
    )}
  </StrictMode>,
);
