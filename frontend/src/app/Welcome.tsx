import { useState } from "preact/hooks";
import { useApi } from "../api";
import { Button, Card, CodeBlock, Loaded, Page, Segmented } from "../widgets";
import { reload } from "./frame";
import { server } from "./runs";

const RECIPES = {
  JAX: {
    record: (logdir: string) =>
      `import jax

with jax.profiler.trace(${logdir}):
    for step in range(5):
        with jax.profiler.StepTraceAnnotation("train", step_num=step):
            state = train_step(state, next(batches))
    jax.block_until_ready(state)`,
    serve: "jax.profiler.start_server(9012)",
  },
  "PyTorch/XLA": {
    record: (logdir: string) =>
      `import torch_xla.debug.profiler as xp

xp.start_trace(${logdir})
for step in range(5):
    with xp.StepTrace("train", step_num=step):
        train_step(next(batches))
xp.stop_trace()`,
    serve: "server = xp.start_server(9012)",
  },
  TensorFlow: {
    record: (logdir: string) =>
      `import tensorflow as tf

with tf.profiler.experimental.Profile(${logdir}):
    for step in range(5):
        with tf.profiler.experimental.Trace("train", step_num=step, _r=1):
            train_step(next(batches))`,
    serve: "tf.profiler.experimental.server.start(9012)",
  },
};

type Framework = keyof typeof RECIPES;

/** What the tab shows while the log directory holds no run. */
export function Welcome() {
  const [framework, setFramework] = useState<Framework>("JAX");
  const diagnosis = useApi<{ text: string }>("api/diagnosis");
  const { record, serve } = RECIPES[framework];
  const choice = (
    <Segmented
      label="Framework"
      value={framework}
      options={Object.keys(RECIPES) as Framework[]}
      onChange={setFramework}
    />
  );
  return (
    <Page>
      <div class="welcome">
        <h2>No profiles yet</h2>
        <Card title="Record one" actions={choice}>
          <p>Trace a few steps, once warm-up and compilation are over:</p>
          <CodeBlock text={record(JSON.stringify(server.value?.logdirs[0] ?? "logs"))} />
          {server.value?.capture_enabled && (
            <>
              <p>
                Or start a profiler server in the job, and press <strong>Capture profile</strong>{" "}
                above whenever you like:
              </p>
              <CodeBlock text={serve} />
            </>
          )}
        </Card>
        <Card title="Expected to see one?" actions={<Button onClick={reload}>Look again</Button>}>
          <Loaded resource={diagnosis}>{({ text }) => <CodeBlock text={text} />}</Loaded>
        </Card>
      </div>
    </Page>
  );
}
