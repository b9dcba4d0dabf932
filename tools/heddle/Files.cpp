#include "Files.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace heddle;
namespace fs = llvm::sys::fs;

static constexpr size_t kMaxSourceMiB = 256;

/// Stops just past `limit`, since a pipe or a device may never end.
static Error readUpTo(fs::file_t file, size_t limit, std::string &text) {
  std::array<char, 65536> chunk;
  size_t count = 0;
  do {
    if (Error error = fs::readNativeFile(file, chunk).moveInto(count))
      return error;
    if (text.size() + count > limit)
      return createStringError(formatv(
          "it is larger than the limit of {0} MiB; pass large constants as "
          "inputs",
          limit >> 20));
    text.append(chunk.data(), count);
  } while (count != 0);
  return Error::success();
}

Expected<std::unique_ptr<MemoryBuffer>> heddle::readSource(StringRef path) {
  fs::file_t file = fs::getStdinHandle();
  if (path != "-")
    if (Error error = fs::openNativeFileForRead(path).moveInto(file))
      return error;
  std::string contents;
  Error error = readUpTo(file, kMaxSourceMiB << 20, contents);
  if (path != "-")
    (void)fs::closeFile(file);
  if (error)
    return error;
  StringRef text = contents;
  text.consume_front("\xEF\xBB\xBF");
  return MemoryBuffer::getMemBufferCopy(text, path == "-" ? "<stdin>" : path);
}

static Error write(const OutputFile &file, raw_fd_ostream &out) {
  file.write(out);
  out.flush();
  std::error_code code = out.error();
  out.clear_error();
  return code ? createFileError(file.path, code) : Error::success();
}

Error heddle::writeFiles(ArrayRef<OutputFile> files) {
  std::vector<std::pair<fs::TempFile, std::string>> pending;
  scope_exit discard([&] {
    for (auto &[temporary, path] : pending)
      consumeError(temporary.discard());
  });
  for (const OutputFile &file : files) {
    // A device or a pipe must be written to, and a link followed, not replaced.
    bool exists = fs::exists(file.path);
    if (file.path == "-" || (exists && !fs::is_regular_file(file.path))) {
      std::error_code code;
      raw_fd_ostream out(file.path, code);
      if (Error error =
              code ? createFileError(file.path, code) : write(file, out))
        return error;
      continue;
    }
    SmallString<128> path(file.path);
    if (exists)
      if (std::error_code code = fs::real_path(file.path, path))
        return createFileError(file.path, code);
    Expected<fs::TempFile> temporary = fs::TempFile::create(path + ".%%%%%%");
    if (!temporary)
      return createFileError(file.path, temporary.takeError());
    raw_fd_ostream out(temporary->FD, /*shouldClose=*/false);
    pending.emplace_back(std::move(*temporary), path);
    if (Error error = write(file, out))
      return error;
  }
  while (!pending.empty()) {
    auto [temporary, path] = std::move(pending.back());
    pending.pop_back();
    if (Error error = temporary.keep(path))
      return createFileError(path, std::move(error));
  }
  return Error::success();
}
