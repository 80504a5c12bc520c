/* The region that the cycle model measures lies between two marks. A real CPU ignores them. */
#pragma once

#define TVM_ACL_MARK() __asm__ volatile("hint #127" ::: "memory")
