#pragma once

#include <string>

#include "report/store/database.h"

// A report has a journal beside it while its run goes on, and after a crash. A reader then works on a copy: its lock
// would keep the writer from committing, and undoing a crash's half-written commit changes the file.
namespace prof {

std::string journal_of(const std::string& report);

/// Makes an empty file in the folder for temporary files, and returns its path; or an empty one.
std::string make_temporary_file();

/// The report as of its last commit. Nothing that the caller does with it can delay a writer. Throws ReportError.
Database open_for_reading(const std::string& report);

}  // namespace prof
