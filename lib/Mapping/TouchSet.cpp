#include "TouchSet.h"

using namespace mlir;
using namespace heddle;

static const char kUnknownClass = 0, kOpenClass = 0;

static const void *getClass(const Buffer &buffer) {
  if (buffer.kind == Buffer::Kind::Distinct)
    return buffer.identity;
  return buffer.kind == Buffer::Kind::Unknown ? &kUnknownClass : &kOpenClass;
}

bool TouchSet::isRepeat(const Touch &a, const Touch &b) const {
  auto key = [](const Touch &touch) {
    const Access &access = *touch.access;
    return std::tie(touch.inLoop, touch.perThread, touch.carried,
                    access.buffer.identity, access.buffer.value,
                    access.buffer.promise, access.writes, access.commutes,
                    access.form, access.relation, access.rank,
                    access.numEqualities);
  };
  return key(a) == key(b) &&
         llvm::equal(a.access->variables, b.access->variables,
                     [&](const Variable &x, const Variable &y) {
                       return x == y || (x.depth > depth && y.depth > depth);
                     });
}

void TouchSet::insert(const Touch &touch) {
  const Access &access = *touch.access;
  llvm::hash_code hash =
      llvm::hash_combine(access.buffer.identity, access.relation);
  for (const Variable &variable : access.variables)
    if (variable.depth <= depth)
      hash = llvm::hash_combine(hash, variable.value);
  for (auto [unused, index] : llvm::make_range(byHash.equal_range(hash))) {
    if (!isRepeat(touches[index], touch))
      continue;
    // The nearer of the two explains a barrier better.
    bool synced = touches[index].synced && touch.synced;
    touches[index] = touch;
    touches[index].synced = synced;
    return;
  }
  byHash.emplace(hash, touches.size());
  byBuffer[{getClass(access.buffer), access.writes}].push_back(touches.size());
  touches.push_back(touch);
}

void TouchSet::pass(Reach barrier) {
  if (barrier == Reach::Warp)
    for (Touch &touch : touches)
      touch.synced = true;
  else if (barrier != Reach::Thread)
    *this = TouchSet(depth);
}

void TouchSet::forEachRival(const Access &access,
                            function_ref<bool(const Touch &)> visit) const {
  if (access.buffer.kind == Buffer::Kind::Unknown) {
    for (const Touch &touch : llvm::reverse(touches))
      if ((access.writes || touch.access->writes) && !visit(touch))
        return;
    return;
  }
  for (unsigned writes : {1U, 0U})
    for (const void *rivals :
         {getClass(access.buffer), static_cast<const void *>(&kUnknownClass)}) {
      auto found = byBuffer.find({rivals, writes});
      if (found == byBuffer.end() || (!writes && !access.writes))
        continue;
      for (size_t index : llvm::reverse(found->second))
        if (!visit(touches[index]))
          return;
    }
}
