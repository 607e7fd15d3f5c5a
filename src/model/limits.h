#pragma once

#include <cstddef>

// Bounds on what a program or a peer can make us hold. docs/limits.md lists them for users.
namespace prof::limits {

inline constexpr size_t kMessageBytes = size_t{16} << 20;
/// A bundle is sent as soon as it has more.
inline constexpr size_t kBundleBytes = size_t{1} << 20;
inline constexpr size_t kSliceBytes = size_t{64} << 10;
/// The head stops fetching its peers' results at this many. At twice as many, a `prof` lets its own agents wait too.
inline constexpr size_t kUnwrittenRecords = 8192;
inline constexpr size_t kUnfetchedBytes = size_t{32} << 20;
inline constexpr size_t kUnsentMessages = 65536;
inline constexpr size_t kUnprintedBytes = size_t{8} << 20;
inline constexpr size_t kFormulas = 1024;
inline constexpr size_t kFormulaTerms = 1024;
/// Of the memory that a kernel can reach, how much is searched for addresses of ordinary host memory.
inline constexpr size_t kSearchedBytes = size_t{256} << 20;
inline constexpr size_t kNameBytes = size_t{256} << 10;
inline constexpr size_t kNvtxNameBytes = size_t{4} << 10;
inline constexpr size_t kNvtxDepth = 1024;
inline constexpr size_t kOpenNvtxRanges = 65536;
inline constexpr size_t kRecordedOpenRanges = 256;
inline constexpr size_t kCallFrames = 512;
inline constexpr size_t kFrameNameBytes = size_t{2} << 10;
inline constexpr size_t kCountedShapes = size_t{1} << 20;
inline constexpr size_t kCensusNameBytes = size_t{2} << 20;
inline constexpr size_t kCensusRanges = 512;
inline constexpr size_t kOptionFileBytes = size_t{4} << 20;
inline constexpr size_t kStepLaunches = 32768;
inline constexpr size_t kOpenResults = 4096;
inline constexpr size_t kBatchLaunches = 256;
/// An image grows with its launches and with their passes.
inline constexpr size_t kBatchPasses = 10 * kBatchLaunches;
/// One launch's counters, on their way from one run to the next.
inline constexpr size_t kParkedImageBytes = kMessageBytes / 4 * 3;
inline constexpr size_t kTimelineSamples = 8192;
inline constexpr size_t kTimelinePoints = 200000;
inline constexpr size_t kCountedInstructions = 100000;
inline constexpr size_t kKeptCubinBytes = size_t{1} << 30;
inline constexpr size_t kSourceFileBytes = size_t{8} << 20;
inline constexpr uint64_t kPassages = 16384;
inline constexpr size_t kNcclChoices = 16384;
inline constexpr size_t kWaitingTraceEvents = size_t{1} << 20;
inline constexpr int kMetricGroups = 1024;
inline constexpr int kRanks = 1 << 20;

}  // namespace prof::limits
