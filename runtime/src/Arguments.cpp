#include "Arguments.h"
#include "heddle/Runtime/Device.h"

using namespace heddle::runtime;

bool Arguments::add(const Argument &argument, int64_t alignment) {
  auto refuse = [&](const std::string &reason) {
    return fail("argument " + std::to_string(argument.index) + " " + reason);
  };
  if (argument.end < argument.begin)
    return refuse("has a negative size or stride");
  if (!argument.begin)
    return refuse("is a null pointer");
  if (reinterpret_cast<uintptr_t>(argument.begin) % alignment != 0)
    return refuse("is not aligned to " + std::to_string(alignment) +
                  " bytes, as the compiled code assumes");
  for (const Argument &other : argument.flags &Written ? all : written)
    if (((argument.flags | other.flags) & NoAlias) &&
        argument.begin < other.end && other.begin < argument.end)
      return refuse("overlaps argument " + std::to_string(other.index) +
                    ", and the compiled code assumes that it does not");
  all.push_back(argument);
  if (argument.flags & Written)
    written.push_back(argument);
  return true;
}
