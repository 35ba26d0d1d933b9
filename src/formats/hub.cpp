#include "formats/hub.h"

#include <curl/curl.h>

#include <regex>
#include <set>
#include <thread>

#include "core/console.h"
#include "core/error.h"
#include "core/lock.h"
#include "core/text.h"
#include "core/version.h"

namespace lockstep {
namespace {

constexpr curl_off_t kLargestDownload = curl_off_t{16} << 30;

std::string variable_or(const char* name, const std::string& fallback) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

fs::path path_variable_or(const char* name, const fs::path& fallback) {
  return expand_home(variable_or(name, fallback));
}

fs::path hub_home() {
  return path_variable_or("HF_HOME", path_variable_or("XDG_CACHE_HOME", "~/.cache") / "huggingface");
}

std::string hub_address() {
  const std::string address = variable_or("HF_ENDPOINT", "https://huggingface.co");
  return address.substr(0, address.find_last_not_of('/') + 1);
}

std::string first_word(const std::string& text) {
  const auto words = split_words(text, " \r\n");
  return words.empty() ? "" : words[0];
}

/// Commits and etags become file names, so nothing else may pass for one.
bool is_digest(const std::string& text) {
  return text.size() >= 16 && text.size() <= 64 && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

struct HubReply {
  long status = 0;
  std::string body, commit, etag, error_code;
  int64_t seconds_to_wait = -1;  ///< If the server says.
};

/// Only the answer to HEAD is sure to say which commit and blob the file is.
HubReply request_once(const std::string& url, bool head) {
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = handle.get();
  HubReply reply;
  const curl_write_callback append = [](char* bytes, size_t, size_t count, void* body) {
    static_cast<std::string*>(body)->append(bytes, count);
    return count;
  };
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_NOBODY, head ? 1L : 0L);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, fmt::format("lockstep/{}", version()).c_str());
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);  // It does not pass the token on to another host.
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 30L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, 300L);
  curl_easy_setopt(curl, CURLOPT_MAXFILESIZE_LARGE, kLargestDownload);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, append);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply.body);
  // A bundled libcurl knows only where its own distribution keeps the certificates.
  if (const std::string bundle = variable_or("SSL_CERT_FILE", ""); !bundle.empty())
    curl_easy_setopt(curl, CURLOPT_CAINFO, bundle.c_str());
  const fs::path token_file = path_variable_or("HF_TOKEN_PATH", hub_home() / "token");
  if (const auto token = first_word(variable_or("HF_TOKEN", fs::exists(token_file) ? read_file(token_file) : ""));
      !token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token.c_str());
  }
  if (const CURLcode code = curl_easy_perform(curl); code != CURLE_OK) {
    throw InputError("cannot download {}: {}. On a machine without the internet, copy the file there and give its path",
                     url, curl_easy_strerror(code));
  }
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply.status);
  long redirects = 0;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_COUNT, &redirects);
  const auto first_digest = [&](const char* name) {
    for (int request = 0; request <= redirects; ++request) {
      curl_header* header = nullptr;
      if (curl_easy_header(curl, name, 0, CURLH_HEADER, request, &header) != CURLHE_OK) continue;
      for (const std::string& word : split_words(header->value, "\"")) {
        if (is_digest(word)) return word;
      }
    }
    return std::string();
  };
  reply.commit = first_digest("X-Repo-Commit");
  reply.etag = first_digest("X-Linked-Etag");
  if (reply.etag.empty()) reply.etag = first_digest("ETag");

  const auto last_header = [&](const char* name) -> std::string {
    curl_header* header = nullptr;
    return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value : "";
  };
  reply.error_code = last_header("X-Error-Code");
  const std::string limit = last_header("RateLimit");  // As in `"resolvers";r=0;t=55`.
  const size_t reset = limit.find(";t=");
  reply.seconds_to_wait =
      parse_number<int64_t>(reset == std::string::npos ? last_header("Retry-After") : limit.substr(reset + 3))
          .value_or(-1);
  return reply;
}

/// Asks again when the hub is busy, after as long as it says or else after longer and longer pauses.
HubReply http_request(const std::string& url, bool head) {
  constexpr int kMostTries = 6;
  constexpr int64_t kLongestPause = 300;
  static const std::set<long> kBusy{408, 429, 500, 502, 503, 504};
  for (int tries = 1;; ++tries) {
    HubReply reply = request_once(url, head);
    if (!kBusy.contains(reply.status)) return reply;
    if (tries == kMostTries)
      throw InputError("cannot download {}: the Hugging Face Hub is busy (HTTP {}); try again later", url,
                       reply.status);

    const int64_t pause =
        std::min(kLongestPause, reply.seconds_to_wait >= 0 ? reply.seconds_to_wait : 1 << (tries - 1));
    say("fetch   the hub is busy (HTTP {}); trying again in {}", reply.status, counted(pause, "second"));
    std::this_thread::sleep_for(std::chrono::seconds(pause));
  }
}

void publish_with_folders(const fs::path& path, std::string_view bytes) {
  fs::create_directories(path.parent_path());
  publish_file(path, bytes);
}

}  // namespace

bool HubModel::is_name(const std::string& text) {
  static const std::regex kName(R"(\w[\w.-]*/\w[\w.-]*(@\w[\w.-]*)?)");
  return text.size() <= 256 && std::regex_match(text, kName);
}

HubModel::HubModel(const std::string& name) {
  const std::vector<std::string> parts = split_words(name, "/@");
  repository_ = parts[0] + "/" + parts[1];
  revision_ = parts.size() > 2 ? parts[2] : "main";
  folder_ = path_variable_or("HF_HUB_CACHE", hub_home() / "hub") / fmt::format("models--{}--{}", parts[0], parts[1]);
}

std::string HubModel::commit() const {
  const fs::path ref = folder_ / "refs" / revision_;
  return fs::exists(ref) ? first_word(read_file(ref)) : revision_;
}

std::optional<fs::path> HubModel::cached(const std::string& file) const {
  const fs::path path = folder_ / "snapshots" / commit() / file;
  return fs::exists(path) ? std::optional(path) : std::nullopt;
}

std::optional<fs::path> HubModel::fetch(const std::string& file) const try {
  if (auto path = cached(file); path || fs::exists(folder_ / ".no_exist" / commit() / file)) return path;
  if (std::set<std::string>{"1", "on", "yes", "true"}.contains(lowercase(variable_or("HF_HUB_OFFLINE", "")))) {
    throw InputError("HF_HUB_OFFLINE is set, and the cache {} has no {} of {}", folder_.parent_path().string(), file,
                     repository_);
  }
  const fs::path locks = folder_.parent_path() / ".locks" / folder_.filename();
  fs::create_directories(locks);
  FileLock turn(locks / "lockstep.lock");
  turn.lock();
  if (auto path = cached(file)) return path;

  say("fetch   {} of {}", file, repository_);
  const std::string url = fmt::format("{}/{}/resolve/{}/{}", hub_address(), repository_, revision_, file);
  const HubReply reply = http_request(url, true);
  if (reply.status == 404) {
    if (!reply.commit.empty()) publish_with_folders(folder_ / ".no_exist" / reply.commit / file, "");
    return std::nullopt;
  }
  if (reply.error_code == "GatedRepo") {
    throw InputError(
        "'{}' is a gated model: accept its terms at {}/{}, and then set HF_TOKEN to a token of that account",
        repository_, hub_address(), repository_);
  }
  if (reply.status == 401 || reply.status == 403) {
    throw InputError(
        "'{}' is not a file here, and the Hugging Face Hub offers no such model (HTTP {}); check the name, or "
        "set HF_TOKEN if it is private",
        repository_, reply.status);
  }
  if (reply.status != 200 || reply.commit.empty() || reply.etag.empty())
    throw InputError("cannot download {}: the answer (HTTP {}) is not a file of the Hugging Face Hub", url,
                     reply.status);
  const HubReply download = http_request(url, false);
  if (download.status != 200) throw InputError("cannot download {}: HTTP {}; try again", url, download.status);
  publish_with_folders(folder_ / "blobs" / reply.etag, download.body);
  fs::path path = folder_ / "snapshots" / reply.commit / file;
  fs::create_directories(path.parent_path());
  fs::remove(path);
  fs::create_symlink("../../blobs/" + reply.etag, path);
  if (revision_ != reply.commit) publish_with_folders(folder_ / "refs" / revision_, reply.commit);
  return path;
} catch (const fs::filesystem_error& error) {
  throw InputError("cannot use the cache {}: {}; set HF_HUB_CACHE", error.path1().string(), error.code().message());
}

}  // namespace lockstep
