export interface Allocator {
  host: string;
  allocator: string;
  peak_bytes: number;
  capacity_bytes: number | null;
}

export interface Allocation {
  total_bytes: number | null;
  requested_bytes: number | null;
  allocation_bytes: number | null;
  count: number;
  op: string | null;
  region: string | null;
  data_type: string | null;
  shape: string | null;
  remainder: boolean;
}

export interface Samples {
  time_ps: number[];
  stack_bytes: (number | null)[];
  heap_bytes: (number | null)[];
  fragmentation: (number | null)[];
  activity: (string | null)[];
  allocation_bytes: (number | null)[];
  op: (string | null)[];
}

export interface MemoryProfile extends Allocator {
  time_ps: number | null;
  stack_bytes: number | null;
  heap_bytes: number | null;
  free_bytes: number | null;
  fragmentation: number | null;
  lifetime_peak_bytes: number | null;
  allocations: number | null;
  deallocations: number | null;
  allocators: Allocator[];
  samples: Samples;
  at_peak: Allocation[];
}
