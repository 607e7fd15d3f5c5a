// The libraries are plain scripts here, and their packages have no types.
declare const Chart: any;
declare const d3: any;
declare const jQuery: any;

// The rest describes the JSON that the C++ files of report/html write. Times are in nanoseconds.

/** Has a value for each rank of a piece of work, or one value if all are equal. `atRank` reads it. */
type PerRank<Value> = Value[];

interface ReportData {
  simulated: boolean;
  runs: { command: string; started: string; version: string }[];
  hosts: Record<string, string>;
  notices: { text: string; warns: boolean }[];
  cuts: { view: string; text: string }[];
  /** A report with both a trace and gates has two. The first sentence of each is its main finding. */
  verdicts: string[][];
  remarks: string[];
  /** True if ranks of the trace share a GPU. */
  sharesGpu?: boolean;
  steps?: { step: number | null; ranks: RankTimes[]; lead?: number; typical?: number };
  /** The metrics of Work.estimates. */
  sampled?: string[];
  traced: Work[];
  measured: Work[];
  /** True if `measured` is the choice of --top, whose shares, calls and times come from the trace. */
  top?: boolean;
  /** What the shares of `measured` are of otherwise, such as "the 3.20 ms that the measured launches take". */
  whole: string;
  advice?: { whole: string; remarks: string[]; suggestions: Suggestion[] };
  timeline?: { from: number; to: number; gated: boolean; gpus: { label: string; notable: boolean }[] };
  comparison?: Comparison;
}

interface Breakdown {
  duration: number;
  compute: number;
  exposed: number;
  waiting: number | null;
  idle: number;
  /** In this part of the idle time, the host had not launched what ran next. */
  host: number | null;
}

/** The medians over a rank's steps, or the sums over its trace if it has none. */
interface RankTimes extends Breakdown {
  label: string;
  steps: number;
  accused: boolean;
  communication: number;
}

/** The part "steps" has a list of these for each of ReportData.steps.ranks, each as an array. */
interface Step extends Breakdown {
  number: number;
  start: number;
}

/** A row of a table of work. The part named by `id` is its WorkRanks, and that named ID-details its Details. */
interface Work {
  id: string;
  name: string;
  fullName: string;
  shape: string;
  kind: string;
  members: number;
  share: number | null;
  calls: number | null;
  each: number | null;
  overlap?: number;
  limit?: string;
  /** Traced work has its advice here: a type, a heading, the evidence and the remedy. */
  advice?: [string, string, string, string];
  /** Each has a value, its error, and the reason why there is no value. */
  estimates?: [number | null, number, string][];
  collective?: {
    operation: string;
    ranks: number | null;
    /** The least and the most on any rank. */
    bytes: [number, number] | null;
    transfer: number | null;
    bandwidth: number | null;
    /** Not all ranks were timed, so the bandwidth may be higher. */
    mayHoldWaiting?: boolean;
  };
  /** Measured work has the rest. This is its place in the order of the launches. */
  order?: number;
  /** The rank whose result gives the row its limit and throughputs. */
  shownRank?: string;
  sm?: number | null;
  memory?: number | null;
  flops?: number | null;
  /** Its throughputs may combine passes that disagree. */
  isDoubtful?: boolean;
  timeSliced?: boolean;
}

interface RankColumn {
  name: string;
  label: string;
  unit: string;
  values: PerRank<number | string | null>;
  /** These index the ranks. */
  outliers: number[];
  /** The marks of the details page, such as "(~)". */
  marks?: PerRank<string>;
  /** An estimate's error, or the reason why it has no value. */
  errors?: PerRank<number | string>;
}

interface Command {
  text: string;
  note: string;
  launchers: string[];
}

interface WorkRanks {
  ranks: string[];
  columns: RankColumn[];
  /** These index `values`. */
  commands: PerRank<number | null>;
  values: Command[];
}

interface Details {
  /** Each row has a label, and indexes `columns`. */
  sections: { title: string; rows: [string, number][] }[];
  columns: RankColumn[];
  ranks: (RankDetails | null)[];
  values: any[];
}

/** Its title, remarks and the texts of its advice index Details.values. */
interface RankDetails {
  title: number;
  remarks: number[];
  /** Each has a type, a heading, the evidence and the remedy. */
  advice: [string, number, number, number][];
  roofline: { name: string; rate: number; peak: number; intensity: number; bandwidth: number }[];
  /** The type of the tensor cores' inputs, their FLOP/s, and their share of the peak. */
  tensor: [string, number, number] | null;
  stalls: [string, number][];
  /** True if the report has source counters or counter timelines, which the page may lack. */
  hasSource: boolean;
  source?: { lines: CodeRow[]; instructions: CodeRow[]; samples: number; stray: number; counted: number };
  timelines?: { metric: string; points: [number, number | null][] }[];
}

interface CodeRow {
  place: string;
  text: string;
  stalls: string;
  samples: number | null;
  executed: number | null;
  waits?: string;
}

/** The part gpuN. Each start counts from the one before. The part "names" has each name's kind, name and detail. */
interface GpuPart {
  /** An event is three numbers: its start, its duration and its name. */
  tracks: { title: string; events: number[] }[];
  /** Each has a name, and is true for a count. */
  metrics: [string, boolean][];
  /** A sample is its start, its duration, and a value for each metric. */
  samples: (number | null)[];
}

interface Suggestion {
  subject: string;
  cause: string;
  evidence: string;
  remedy: string;
  isNearPeak: boolean;
  /** What it could save or, if it is near the peak, what it takes. */
  time: number;
  share: number;
  /** The ids of the work that it is about. */
  works: string[];
}

interface Change {
  before: number;
  now: number;
  noise: number;
  /** True if the difference is beyond the noise. */
  isReal: boolean;
}

interface WorkChange {
  id: string | null;
  name: string;
  detail: string;
  detailBefore: string;
  communicates: boolean;
  isNew: boolean;
  isGone: boolean;
  calls: Change;
  time: Change;
  remark: string;
  /** Only those that changed. */
  metrics: { label: string; unit: string; median: Change }[];
}

interface Comparison {
  verdict: string[];
  /** Those of the baseline and of this report, if both are known. */
  commands: string[];
  remarks: string[];
  /** What the times of `works` cover. */
  span: string;
  parts: { name: string; depth: number; time: Change }[];
  works: WorkChange[];
  results: WorkChange[];
}
