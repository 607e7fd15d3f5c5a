#pragma once

#include <string>

#include "report/store/database.h"

// A report has a journal beside it while its run goes on, and after a crash. A reader then works on a copy, because
// its lock would keep the writer from committing, and because rolling back a half-written commit changes the file.
namespace prof {

std::string journal_of(const std::string& report);
/// Removes the report and its journal. An empty path does nothing.
void remove_with_journal(const std::string& report);

/// Makes an empty temporary file and returns its path, or "" if no folder for temporary files takes one.
std::string make_temporary_file();

/// Opens the report as of its last commit, such that reading does not delay a writer. Throws ReportError.
/// A caller that makes `one_short_query` is spared the copy where possible, as copying would hold the lock for longer.
Database open_for_reading(const std::string& report, bool one_short_query = false);

}  // namespace prof
