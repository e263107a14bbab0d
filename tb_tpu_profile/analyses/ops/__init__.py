"""Where device time goes: HLO ops, framework ops and GPU kernels, and how fast they could be."""
