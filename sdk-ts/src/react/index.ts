export * from "./hooks.js";
export { useWorkspace, WorkspaceProvider, type WorkspaceProviderProps } from "./provider.js";
