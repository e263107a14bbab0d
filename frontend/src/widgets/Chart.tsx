import type { DefaultLabelFormatterCallbackParams, ECElementEvent, EChartsOption } from "echarts";
import type { EChartsType } from "echarts/core";
import { render } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { theme } from "./colors";
import { useSize } from "./hooks";
import { type Tip, TipContent } from "./Tooltip";

export type ChartOption = EChartsOption;
export type ChartPoint = DefaultLabelFormatterCallbackParams;

export interface ChartProps {
  label: string;
  /** The chart is redrawn when this is a new object, so build it with `useMemo`. */
  option: ChartOption;
  /** Without it, the chart fills its parent. */
  height?: number;
  /** `all` has every series' point when `option.tooltip.trigger` is "axis". */
  tip?: (point: ChartPoint, all: ChartPoint[]) => Tip | null;
  onClick?: (point: ECElementEvent) => void;
  /** For other events. Called again for each new instance, as after a change of theme. */
  onReady?: (chart: EChartsType) => void;
}

export function Chart(props: ChartProps) {
  const { option, height } = props;
  const element = useRef<HTMLDivElement>(null);
  const latest = useRef(props);
  latest.current = props;
  const [chart, setChart] = useState<EChartsType>();
  const [failure, setFailure] = useState<unknown>();
  const size = useSize(element);
  const visible = size.width > 0 && size.height > 0;
  const colors = theme.value;

  useEffect(() => {
    if (!visible) return;
    let made: EChartsType | undefined;
    let wanted = true;
    import("./echarts").then(({ createChart }) => {
      if (!wanted || !element.current) return;
      made = createChart(element.current, colors);
      made.on("click", (point) => latest.current.onClick?.(point as ECElementEvent));
      latest.current.onReady?.(made);
      setChart(made);
    }, setFailure);
    return () => {
      wanted = false;
      made?.dispose();
    };
  }, [colors, visible]);

  useEffect(() => {
    if (!chart || chart.isDisposed()) return;
    // An element, because ECharts would read a string as HTML.
    const formatter = (points: ChartPoint | ChartPoint[]) => {
      const all = [points].flat();
      const tip = all[0] && latest.current.tip?.(all[0], all);
      if (!tip) return "";
      const holder = document.createElement("div");
      render(<TipContent tip={tip} />, holder);
      return holder;
    };
    const top = option.legend ? 36 : 16;
    chart.setOption(
      {
        animation: false,
        grid: { left: 8, right: 16, top, bottom: 8, outerBoundsMode: "same" },
        ...option,
        tooltip: {
          show: Boolean(latest.current.tip),
          confine: true,
          transitionDuration: 0,
          borderColor: theme.peek().border,
          ...option.tooltip,
          formatter,
        },
      },
      { notMerge: true },
    );
  }, [chart, option]);

  useEffect(() => {
    if (chart && !chart.isDisposed()) chart.resize(size);
  }, [chart, size]);

  if (failure) throw failure;
  return (
    <div
      class={height ? "chart" : "chart fill"}
      style={{ height: height ? `${height}px` : undefined }}
      role="img"
      aria-label={props.label}
      aria-busy={visible && !chart}
    >
      <div ref={element} />
    </div>
  );
}
