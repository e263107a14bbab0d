/** The parts of ECharts that we use, in the tab's theme. Loaded when a chart is first shown. */
import { BarChart, CustomChart, HeatmapChart, LineChart, ScatterChart } from "echarts/charts";
import {
  DataZoomComponent,
  GridComponent,
  LegendComponent,
  MarkAreaComponent,
  MarkLineComponent,
  MarkPointComponent,
  TooltipComponent,
  VisualMapComponent,
} from "echarts/components";
import { type EChartsType, init, use } from "echarts/core";
import { LabelLayout } from "echarts/features";
import { CanvasRenderer } from "echarts/renderers";
import { mix, SERIES, type Theme } from "./colors";

use([
  BarChart,
  CustomChart,
  HeatmapChart,
  LineChart,
  ScatterChart,
  DataZoomComponent,
  GridComponent,
  LegendComponent,
  MarkAreaComponent,
  MarkLineComponent,
  MarkPointComponent,
  TooltipComponent,
  VisualMapComponent,
  LabelLayout,
  CanvasRenderer,
]);

export function createChart(element: HTMLElement, colors: Theme): EChartsType {
  const text = { color: colors.muted, fontFamily: colors.font, fontSize: 11 };
  const axis = {
    axisLine: { lineStyle: { color: colors.border } },
    axisTick: { show: false },
    axisLabel: { ...text, hideOverlap: true },
    nameTextStyle: text,
    splitLine: { lineStyle: { color: colors.grid } },
  };
  const shadow = { lineStyle: { color: colors.border }, areaStyle: { color: colors.border } };
  return init(element, {
    color: [...SERIES],
    backgroundColor: "transparent",
    textStyle: text,
    categoryAxis: axis,
    valueAxis: axis,
    logAxis: axis,
    timeAxis: axis,
    legend: {
      top: 0,
      bottom: "auto",
      left: 0,
      icon: "roundRect",
      itemWidth: 10,
      itemHeight: 10,
      itemGap: 14,
      inactiveColor: colors.border,
      textStyle: { ...text, color: colors.text, fontSize: 12 },
      pageTextStyle: text,
    },
    tooltip: {
      backgroundColor: colors.surface,
      borderColor: colors.border,
      textStyle: { ...text, color: colors.text, fontSize: 12 },
    },
    visualMap: { textStyle: text },
    markLine: { label: { color: colors.text, textBorderWidth: 0 } },
    dataZoom: {
      textStyle: text,
      borderColor: colors.border,
      backgroundColor: "transparent",
      fillerColor: `${mix(colors.accent, colors.surface, 0.3)}30`,
      handleStyle: { color: colors.surface, borderColor: colors.muted },
      moveHandleStyle: { color: colors.border },
      dataBackground: shadow,
      brushSelect: false,
    },
  });
}
