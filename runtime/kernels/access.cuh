// Three ways to load and store elements, from the fastest to the most general.
#pragma once

#include "runtime/kernels/arguments.h"
#include "runtime/kernels/elements.cuh"

struct alignas(VECTOR_BYTES) words {
    u32 word[4];
};

template <class T, unsigned Count>
struct lanes {
    static constexpr unsigned count = Count;
    T lane[Count];
};

template <class To, class From>
DEVICE To bits_as(const From &from)
{
    To to;
    memcpy(static_cast<void *>(&to), &from, sizeof to);
    return to;
}

template <class Piece, class T>
DEVICE void store_in_pieces(uint64_t address, const T &value)
{
    auto pieces = bits_as<lanes<Piece, sizeof(T) / sizeof(Piece)>>(value);
    UNROLL
    for (unsigned i = 0; i < pieces.count; i++) {
        *memory<Piece>(address + i * sizeof(Piece)) = pieces.lane[i];
    }
}

template <class T>
DEVICE void load_field(uint64_t address, T &value)
{
    lanes<u8, sizeof(T)> bytes;
    UNROLL
    for (unsigned i = 0; i < sizeof(T); i++) {
        bytes.lane[i] = *memory<u8>(address + i);
    }
    value = bits_as<T>(bytes);
}

template <class T>
DEVICE void store_field(uint64_t address, const T &value)
{
    if (address % alignof(T) == 0) {
        *memory<T>(address) = value;
    } else {
        store_in_pieces<u8>(address, value);
    }
}

// In every pair the location starts at the middle.
template <class Value, class Location>
DEVICE void load_field(uint64_t address, pair_of<Value, Location> &pair)
{
    load_field(address, pair.value);
    load_field(address + sizeof pair / 2, pair.location);
}

template <class Value, class Location>
DEVICE void store_field(uint64_t address, const pair_of<Value, Location> &pair)
{
    store_field(address, pair.value);
    store_field(address + sizeof pair / 2, pair.location);
}

template <class Op, class Access, class Value>
DEVICE Value combine(const Value &total, const Value &next)
{
    auto left = bits_as<typename Access::elements>(total);
    auto right = bits_as<typename Access::elements>(next);
    UNROLL
    for (unsigned i = 0; i < left.count; i++) {
        left.lane[i] = Op::apply(left.lane[i], right.lane[i]);
    }
    return bits_as<Value>(left);
}

// One element at any address.
template <class T>
struct single_access {
    using elements = lanes<T, 1>;
    using value = elements;

    static DEVICE value load(uint64_t address)
    {
        value loaded;
        load_field(address, loaded.lane[0]);
        return loaded;
    }

    static DEVICE void store(uint64_t address, const value &stored)
    {
        store_field(address, stored.lane[0]);
    }
};

// Sixteen bytes on a 16-byte boundary.
template <class T>
struct aligned_access {
    using elements = lanes<T, VECTOR_BYTES / sizeof(T)>;
    using value = words; // four registers, where sixteen bytes would take sixteen

    static DEVICE value load(uint64_t address)
    {
        return *memory<words>(address);
    }

    static DEVICE void store(uint64_t address, const value &stored)
    {
        if constexpr (has_gap<T>) {
            auto pairs = bits_as<elements>(stored);
            UNROLL
            for (unsigned i = 0; i < elements::count; i++) {
                store_field(address + i * sizeof(T), pairs.lane[i]);
            }
        } else {
            *memory<words>(address) = stored;
        }
    }
};

// Sixteen bytes at any address. Loads touch the aligned vectors around them, so the caller keeps
// 16 bytes away from both ends of a buffer.
template <class T>
struct shifted_access {
    using elements = typename aligned_access<T>::elements;
    using value = words;

    static DEVICE value load(uint64_t address)
    {
        u32 shift = address % VECTOR_BYTES;
        words low = *memory<words>(address - shift);
        words high = *memory<words>(address - shift + VECTOR_BYTES);
        u32 window[8];
        UNROLL
        for (unsigned i = 0; i < 4; i++) {
            window[i] = low.word[i];
            window[i + 4] = high.word[i];
        }
        // Constant indices keep the window in registers.
        UNROLL
        for (unsigned i = 0; i < 6; i++) {
            window[i] = (shift & 8) != 0 ? window[i + 2] : window[i];
        }
        UNROLL
        for (unsigned i = 0; i < 5; i++) {
            window[i] = (shift & 4) != 0 ? window[i + 1] : window[i];
        }
        UNROLL
        for (unsigned i = 0; i < 4; i++) {
            low.word[i] = shift_right(window[i], window[i + 1], (shift & 3) * 8);
        }
        return low;
    }

    static DEVICE void store(uint64_t address, const value &stored)
    {
        if (has_gap<T> || address % VECTOR_BYTES == 0) {
            aligned_access<T>::store(address, stored);
        } else if (address % sizeof(u32) == 0) {
            store_in_pieces<u32>(address, stored);
        } else {
            store_in_pieces<u8>(address, stored);
        }
    }
};
