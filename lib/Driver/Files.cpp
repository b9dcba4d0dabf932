#include "Files.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Signals.h"

using namespace llvm;
using namespace heddle;
namespace fs = llvm::sys::fs;

static constexpr uint64_t kMaxSourceBytes = uint64_t{4} << 30;
static constexpr StringLiteral kByteOrderMark = "\xEF\xBB\xBF";

static Error refuseSize() {
  return createStringError(
      formatv("it is larger than the limit of {0} GiB; pass large "
              "constants as inputs",
              kMaxSourceBytes >> 30));
}

std::unique_ptr<MemoryBuffer> heddle::copySource(MemoryBufferRef source) {
  StringRef text = source.getBuffer();
  text.consume_front(kByteOrderMark);
  return MemoryBuffer::getMemBufferCopy(text, source.getBufferIdentifier());
}

/// Stops just past the limit, since a pipe or a device may never end.
static Expected<std::unique_ptr<MemoryBuffer>> readStream(fs::file_t file,
                                                          StringRef name) {
  std::vector<std::string> chunks;
  uint64_t size = 0;
  for (size_t count = 1; count != 0; size += count) {
    std::array<char, 65536> chunk;
    if (Error error = fs::readNativeFile(file, chunk).moveInto(count))
      return error;
    if (size + count > kMaxSourceBytes)
      return refuseSize();
    chunks.emplace_back(chunk.data(), count);
  }
  auto contents = WritableMemoryBuffer::getNewUninitMemBuffer(size, name);
  if (!contents)
    return createStringError("out of memory");
  char *next = contents->getBufferStart();
  for (const std::string &chunk : chunks)
    next = copy(chunk, next);
  return contents;
}

static Expected<std::unique_ptr<MemoryBuffer>> readWhole(StringRef path) {
  if (path == "-")
    return readStream(fs::getStdinHandle(), "<stdin>");
  fs::file_t file = fs::kInvalidFile;
  if (Error error = fs::openNativeFileForRead(path).moveInto(file))
    return error;
  scope_exit close([&] { (void)fs::closeFile(file); });
  fs::file_status status;
  if (fs::status(file, status) || !fs::is_regular_file(status))
    return readStream(file, path);
  if (status.getSize() > kMaxSourceBytes)
    return refuseSize();
  return errorOrToExpected(
      MemoryBuffer::getOpenFile(file, path, status.getSize()));
}

Expected<std::unique_ptr<MemoryBuffer>> heddle::readSource(StringRef path) {
  Expected<std::unique_ptr<MemoryBuffer>> contents = readWhole(path);
  if (contents && (*contents)->getBuffer().starts_with(kByteOrderMark))
    return copySource(**contents);
  return contents;
}

void heddle::dropPages(const MemoryBuffer &source) {
  const_cast<MemoryBuffer &>(source).dontNeedIfMmap();
}

static Error write(const OutputFile &file, raw_fd_ostream &out) {
  file.write(out);
  out.flush();
  std::error_code code = out.error();
  out.clear_error();
  return code ? createFileError(file.path, code) : Error::success();
}

static Error writeDirectly(const OutputFile &file, StringRef path) {
  std::error_code code;
  raw_fd_ostream out(path, code);
  return code ? createFileError(file.path, code) : write(file, out);
}

Error heddle::writeFiles(ArrayRef<OutputFile> files) {
  std::vector<std::pair<std::string, std::string>> pending;
  scope_exit discard([&] {
    for (auto &[temporary, path] : pending) {
      (void)fs::remove(temporary);
      sys::DontRemoveFileOnSignal(temporary);
    }
  });
  for (const OutputFile &file : files) {
    // A device or a pipe must be written to, and a link followed, not replaced.
    bool exists = fs::exists(file.path);
    bool isPrinted = file.path == "-" || file.path == "/dev/stdout";
    if (isPrinted || (exists && !fs::is_regular_file(file.path))) {
      if (Error error = writeDirectly(file, isPrinted ? "-" : file.path))
        return error;
      continue;
    }
    SmallString<128> path(file.path);
    if (exists)
      if (std::error_code code = fs::real_path(file.path, path))
        return createFileError(file.path, code);
    // LLVM's temporary files would take a '%' in a folder's name for a pattern.
    SmallString<128> temporary = sys::path::parent_path(path);
    sys::path::append(temporary, ".heddle-XXXXXX");
    std::string name(temporary);
    int descriptor = mkstemp(name.data());
    if (descriptor < 0)
      return createFileError(file.path, errnoAsErrorCode());
    raw_fd_ostream out(descriptor, /*shouldClose=*/true);
    sys::RemoveFileOnSignal(name);
    pending.emplace_back(name, path);
    ErrorOr<fs::perms> earlier = fs::getPermissions(path);
    (void)fs::setPermissions(
        descriptor, earlier ? *earlier
                            : (fs::all_read | fs::all_write) &
                                  ~static_cast<fs::perms>(fs::getUmask()));
    if (Error error = write(file, out))
      return error;
  }
  for (auto &[temporary, path] : pending)
    if (std::error_code code = fs::rename(temporary, path))
      return createFileError(path, code);
  return Error::success();
}
