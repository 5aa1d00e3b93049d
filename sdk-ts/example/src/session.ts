/** Who is signed in, and where. A link's fragment says so, because browsers never send that part to a server. */

// Each tab keeps its own, so two people can be tried in one browser. The address is then safe to share.
if (new URLSearchParams(location.hash.slice(1)).has("token")) {
  sessionStorage.setItem("link", location.hash.slice(1));
  history.replaceState(null, "", location.pathname);
}
addEventListener("hashchange", () => location.reload());

const link = new URLSearchParams(sessionStorage.getItem("link") ?? "");

export const session = {
  url: location.origin,
  workspace: link.get("workspace") || "demo",
  token: link.get("token") ?? "",
};
