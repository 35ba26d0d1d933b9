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

constexpr std::chrono::seconds kLeaseRenewal{5};
constexpr std::chrono::seconds kLeaseLength{60};

/// Names this machine and PID namespace. A process id means something only to processes for which this is the same.
std::string process_space() {
  utsname machine{};
  ::uname(&machine);
  std::error_code unknown;
  return machine.nodename + fs::read_symlink("/proc/self/ns/pid", unknown).string();
}

/// Whether the process that wrote `lease` is known to have ended. That cannot be known of one on another machine.
bool holder_is_dead(const fs::path& lease) {
  std::string space;
  pid_t holder = 0;
  std::ifstream file(lease);
  file >> space >> holder;
  if (!file || space != process_space()) return false;
  return ::kill(holder, 0) != 0 && errno == ESRCH;
}

bool is_abandoned(const fs::path& lease) {
  if (holder_is_dead(lease)) return true;

  std::error_code gone;
  const auto renewed = fs::last_write_time(lease, gone);
  return !gone && fs::file_time_type::clock::now() - renewed > kLeaseLength;
}

bool means_no_locks(int error) { return error == ENOSYS || error == ENOLCK || error == EOPNOTSUPP; }

/// Touches the open lease file every few seconds, until a stop is requested.
void keep_renewing(const std::stop_token& stop, int descriptor) {
  std::mutex mutex;
  std::unique_lock sleeping(mutex);
  std::condition_variable_any alarm;
  while (!alarm.wait_for(sleeping, stop, kLeaseRenewal, [&] { return stop.stop_requested(); })) {
    ::futimens(descriptor, nullptr);
  }
}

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
    lease_.emplace(lease_path_, OpenFile::Mode::kCreate);
    lease_->write(fmt::format("{} {}\n", process_space(), ::getpid()));
  } catch (const Error&) {
    if (errno == EEXIST) return false;
    throw;
  }

  renewing_ = std::jthread(keep_renewing, lease_->descriptor());
  return true;
}

}  // namespace lockstep
