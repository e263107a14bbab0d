import type { ComponentChildren } from "preact";
import { hrefOf, type Link, navigate, param } from "../app/state";
import { viewEntries } from "../app/views";

interface ViewLinkProps {
  to: Link;
  class?: string;
  title?: string;
  "aria-current"?: "page";
  children: ComponentChildren;
}

/** A real link, so that it can be copied or opened in a new tab. */
export function ViewLink({ to, children, ...rest }: ViewLinkProps) {
  const follow = (event: MouseEvent) => {
    event.stopPropagation();
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    navigate(to);
  };
  return (
    <a href={hrefOf(to)} onClick={follow} {...rest}>
      {children}
    </a>
  );
}

const SHOW_OPS = ["timeline", "op-profile", "ops", "roofline", "memory-viewer", "graph"];

/** This op in every other view that has data. */
export function OpLinks({ module, op }: { module: string | null | undefined; op: string }) {
  const others = viewEntries.value.filter(
    ({ name, unavailable }) => SHOW_OPS.includes(name) && !unavailable && name !== param("view"),
  );
  return (
    <nav class="op-links" aria-label={`${op} in other views`}>
      {others.map(({ name, title }) => (
        <ViewLink key={name} class="chip" to={{ view: name, module, op }}>
          {title}
        </ViewLink>
      ))}
    </nav>
  );
}
