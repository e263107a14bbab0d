import { render } from "preact";
import "../styles/tokens.css";
import "../styles/base.css";
import "../styles/controls.css";
import "../styles/layout.css";
import "../styles/data.css";
import "../styles/shell.css";
import { ErrorBoundary } from "../widgets";
import { App } from "./App";
import { followTensorBoard } from "./frame";
import { followAddress } from "./state";

export function start(): void {
  document.documentElement.lang = "en";
  document.title = "Profile";
  followTensorBoard();
  followAddress();
  const root = document.body.appendChild(document.createElement("div"));
  root.className = "app";
  render(
    <ErrorBoundary>
      <App />
    </ErrorBoundary>,
    root,
  );
}
