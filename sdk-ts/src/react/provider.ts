import {
  createContext,
  createElement,
  type ReactElement,
  type ReactNode,
  useContext,
  useEffect,
  useMemo,
  useRef,
  useState,
} from "react";
import { type ArtifactrError, type ConnectOptions, connect, type DefaultKinds, type Workspace } from "../index.js";
import { ask, claimedUser } from "../token.js";

const Context = createContext<unknown>(null);

interface OwnedProps extends Omit<ConnectOptions, "lazy"> {
  onError?: (error: ArtifactrError) => void;
  children?: ReactNode;
}

/** The options of `connect`, or a `client` that the caller opens and closes. */
export type WorkspaceProviderProps<Kinds = DefaultKinds> =
  OwnedProps | { client: Workspace<Kinds>; children?: ReactNode };

/** Gives its children a workspace. It connects once mounted, and so never while rendering on a server. */
export function WorkspaceProvider<Kinds = DefaultKinds>(props: WorkspaceProviderProps<Kinds>): ReactElement {
  if ("client" in props) return createElement(Context.Provider, { value: props.client }, props.children);
  return createElement(Owner, props);
}

export function useWorkspace<Kinds = DefaultKinds>(): Workspace<Kinds> {
  const workspace = useContext(Context);
  if (!workspace) throw new Error("artifactr: this hook needs a <WorkspaceProvider> above it");
  return workspace as Workspace<Kinds>;
}

function Owner({ children, onError, ...options }: OwnedProps): ReactElement {
  const { url, workspace, token, threads, transport, presence } = options;
  const [generation, setGeneration] = useState(0);
  const fixedToken = typeof token === "string" ? token : undefined;
  const user = options.user ?? (fixedToken && (claimedUser(fixedToken) ?? fixedToken));
  const identity = JSON.stringify([url, workspace, user, threads, transport, presence, generation]);

  // biome-ignore lint/correctness/useExhaustiveDependencies: a new token or an inline object must not mean a new client
  const owned = useMemo(() => {
    const owned = { token, mounts: 0, isReleased: false };
    return Object.assign(owned, { client: connect({ ...options, token: () => ask(owned.token), lazy: true }) });
  }, [identity]);

  const latestOnError = useRef(onError);
  useEffect(() => {
    owned.token = token;
    latestOnError.current = onError;
  });

  const hasOnError = onError !== undefined;
  useEffect(
    () => (hasOnError ? owned.client.onError((error) => latestOnError.current?.(error)) : undefined),
    [owned, hasOnError],
  );

  // biome-ignore lint/correctness/useExhaustiveDependencies: a new token may get a stopped client going again
  useEffect(() => {
    if (owned.isReleased) return setGeneration((count) => count + 1);
    owned.mounts += 1;
    owned.client.connect();
    return () => {
      owned.mounts -= 1;
      // Strict mode mounts again at once, and must find the same client still open.
      void Promise.resolve().then(() => {
        owned.isReleased = owned.mounts === 0;
        if (owned.isReleased) void owned.client.close();
      });
    };
  }, [owned, fixedToken]);

  return createElement(Context.Provider, { value: owned.client }, children);
}
