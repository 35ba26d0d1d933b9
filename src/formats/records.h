// Files that hold many records: TFRecord and LMDB. Both are read in place, with every bound checked.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "formats/file_tree.h"

namespace lockstep {

/// Takes a record's key, its bytes, and where in the file those start.
using RecordVisitor = std::function<void(std::string_view key, std::string_view bytes, int64_t offset)>;

/// Visits each record, and verifies both of its checksums. The keys are the records' numbers.
void read_tfrecords(const File& file, const RecordVisitor& visit);

/// `bytes` as one record of a TFRecord file: with their length before them, and a checksum after each.
std::string encode_tfrecord(std::string_view bytes);

/// Visits the main database of a data.mdb, as a 64-bit little-endian machine writes it, in the order of its keys.
void read_lmdb(const File& file, const RecordVisitor& visit);

}  // namespace lockstep
