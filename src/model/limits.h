#pragma once

#include <cstddef>
#include <cstdint>

// These bound everything that a program or another process can make us hold. docs/limits.md explains them to users.
namespace prof::limits {

inline constexpr size_t kMessageBytes = size_t{16} << 20;
inline constexpr size_t kBundleBytes = size_t{1} << 20;  ///< A node's bundle of messages is sent once it has more.
inline constexpr size_t kUploadChunkBytes = size_t{64} << 10;  ///< Results go to the head in chunks of this size.
/// With this many waiting to be written, the head stops fetching results. At twice as many, its own agents wait too.
inline constexpr size_t kUnwrittenRecords = 8192;
inline constexpr size_t kUnfetchedBytes = size_t{32} << 20;
/// On standby no other report can take the results, so a `prof` holds more of them. Beyond this the capture ends.
inline constexpr size_t kUnfetchedCaptureBytes = size_t{256} << 20;
inline constexpr size_t kStandbyClients = 64;
inline constexpr size_t kUnsentMessages = 65536;
inline constexpr size_t kUnprintedBytes = size_t{8} << 20;
inline constexpr size_t kFormulas = 1024;
inline constexpr size_t kFormulaTerms = 1024;
/// This much of the memory that a kernel can reach is searched for addresses of pageable host memory.
inline constexpr size_t kSearchedBytes = size_t{256} << 20;
inline constexpr size_t kNameBytes = size_t{256} << 10;
inline constexpr size_t kNvtxNameBytes = size_t{4} << 10;
inline constexpr size_t kNvtxDepth = 1024;
inline constexpr size_t kOpenNvtxRanges = 65536;
inline constexpr size_t kRecordedOpenRanges = 256;
inline constexpr size_t kCallFrames = 512;
inline constexpr size_t kFrameNameBytes = size_t{2} << 10;
inline constexpr size_t kCountedShapes = size_t{1} << 20;
inline constexpr size_t kFilterStatsNameBytes = size_t{2} << 20;
inline constexpr size_t kFilterStatsRanges = 512;
inline constexpr size_t kOptionFileBytes = size_t{4} << 20;
inline constexpr size_t kStepLaunches = 32768;
inline constexpr size_t kOpenResults = 4096;
inline constexpr size_t kBatchLaunches = 256;
/// This bounds a batch's launches times its passes, as a counter image grows with both.
inline constexpr size_t kBatchPasses = 10 * kBatchLaunches;
/// Application replay carries one launch's counter image from run to run, and it has to fit into a message.
inline constexpr size_t kSavedCountersBytes = kMessageBytes / 4 * 3;
inline constexpr size_t kTimelineSamples = 8192;
inline constexpr size_t kTimelinePoints = 200000;
/// Sampling beside a trace ends after this many samples of one GPU. A run of idle samples counts as one.
inline constexpr size_t kTraceSamples = size_t{1} << 19;
inline constexpr size_t kSampledMetrics = 64;
inline constexpr size_t kCountedInstructions = 100000;
inline constexpr size_t kKeptCubinBytes = size_t{1} << 30;
inline constexpr size_t kSourceFileBytes = size_t{8} << 20;
inline constexpr uint64_t kArrivalRecords = 16384;  ///< A process sends at most this many ArrivalRecords.
inline constexpr size_t kNcclChoices = 16384;
inline constexpr size_t kWaitingTraceEvents = size_t{1} << 20;
inline constexpr int kMetricGroups = 1024;
inline constexpr int kRanks = 1 << 20;

/// --top takes at most this number.
inline constexpr uint32_t kTopWorks = 100;

}  // namespace prof::limits
