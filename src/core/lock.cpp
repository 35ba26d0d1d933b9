#include "core/lock.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <fstream>

#include "core/error.h"

namespace lockstep {
namespace {

constexpr std::chrono::seconds kLeaseRenewal{5}, kLeaseLength{60};

/// Names the processes whose numbers this one can look up.
std::string process_space() {
  utsname machine{};
  ::uname(&machine);
  std::error_code unknown;
  return machine.nodename + fs::read_symlink("/proc/self/ns/pid", unknown).string();
}

bool is_abandoned(const fs::path& lease) {
  std::string space;
  pid_t holder = 0;
  if (std::ifstream(lease) >> space >> holder && space == process_space() && ::kill(holder, 0) != 0 && errno == ESRCH)
    return true;

  std::error_code gone;
  const auto renewed = fs::last_write_time(lease, gone);
  return !gone && fs::file_time_type::clock::now() - renewed > kLeaseLength;
}

bool means_no_locks(int error) { return error == ENOSYS || error == ENOLCK || error == EOPNOTSUPP; }

}  // namespace

FileLock::FileLock(const fs::path& path)
    : path_(fs::absolute(path)), lease_path_(path_.string() + ".lease"), file_(path, OpenFile::Mode::kAppend) {}

FileLock::~FileLock() {
  if (lease_ && lease_->is_at(lease_path_)) ::unlink(lease_path_.c_str());
}

bool FileLock::try_lock() {
  if (::flock(file_.descriptor(), LOCK_EX | LOCK_NB) == 0) return true;
  if (errno == EWOULDBLOCK) return false;
  if (means_no_locks(errno)) return try_lease();
  throw Error("cannot lock {}: {}", path_.string(), std::generic_category().message(errno));
}

void FileLock::lock() {
  if (::flock(file_.descriptor(), LOCK_EX) == 0) return;
  while (!try_lock()) std::this_thread::sleep_for(std::chrono::milliseconds(50));
}

bool FileLock::is_held() const { return file_.is_at(path_) && (!lease_ || lease_->is_at(lease_path_)); }

bool FileLock::try_lease() {
  if (is_abandoned(lease_path_)) ::unlink(lease_path_.c_str());
  try {
    lease_.emplace(lease_path_, OpenFile::Mode::kCreate).write(fmt::format("{} {}\n", process_space(), ::getpid()));
  } catch (const Error&) {
    if (errno == EEXIST) return false;
    throw;
  }

  renewing_ = std::jthread([descriptor = lease_->descriptor()](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock sleeping(mutex);
    while (
        !std::condition_variable_any().wait_for(sleeping, stop, kLeaseRenewal, [&] { return stop.stop_requested(); }))
      ::futimens(descriptor, nullptr);
  });
  return true;
}

}  // namespace lockstep
