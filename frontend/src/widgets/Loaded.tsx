import type { ComponentChildren } from "preact";
import { useErrorBoundary } from "preact/hooks";
import { messageOf, type Resource, useProgress } from "../api";
import { reload } from "../app/frame";
import { Prose } from "./CodeBlock";
import { Button } from "./controls";
import { formatShare } from "./format";
import { Icon } from "./Icon";

/** Stands in for content that is not there, and says why. */
export function Empty({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <div class="placeholder" data-state="unavailable">
      <Icon name="info" />
      <h2>{title}</h2>
      <p>{children}</p>
    </div>
  );
}

export function Failure({ message, onRetry = reload }: { message: string; onRetry?: () => void }) {
  return (
    <div class="placeholder critical" data-state="error" role="alert">
      <Icon name="warning" />
      <h2>This could not be shown</h2>
      <p>
        <Prose text={message} />
      </p>
      <Button onClick={onRetry}>Try again</Button>
    </div>
  );
}

export function Loading() {
  const progress = useProgress();
  const share = progress?.total ? progress.done / progress.total : undefined;
  return (
    <div class="placeholder loading" role="status" aria-busy="true">
      <div class={share === undefined ? "meter endless" : "meter"}>
        <span style={share === undefined ? {} : { width: `${share * 100}%` }} />
      </div>
      <p>
        {progress?.stage ?? "Loading"} {share !== undefined && formatShare(share)}
      </p>
    </div>
  );
}

interface LoadedProps<T> {
  resource: Resource<T>;
  children: (data: T) => ComponentChildren;
}

/** Progress, then the content, an error or the reason that there is no data. */
export function Loaded<T>({ resource, children }: LoadedProps<T>) {
  const { data, error, unavailable, loading } = resource;
  if (error !== undefined) return <Failure message={error} />;
  if (data === undefined && unavailable === undefined) return loading ? <Loading /> : null;
  return (
    <>
      {data !== undefined ? (
        children(data)
      ) : (
        <Empty title="No data for this view">
          <Prose text={unavailable ?? ""} />
        </Empty>
      )}
      {loading && <div class="refreshing" aria-busy="true" />}
    </>
  );
}

/** Keeps a fault in one view from blanking the whole tab. */
export function ErrorBoundary({ children }: { children: ComponentChildren }) {
  const [error, reset] = useErrorBoundary((caught) => console.error(caught));
  if (error) return <Failure message={`Drawing failed: ${messageOf(error)}`} onRetry={reset} />;
  return <>{children}</>;
}
