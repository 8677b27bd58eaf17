// Scatters as scatter.cl does, for updates that are too many for one work-item. Each has its own,
// and an element has a place in buffer 3. Three passes clear the places, enter the updates, and
// have the one that is found there do the element's work.
//
// Of updates that replace, only the last counts. Those that combine make a list, linked through
// buffer 4, in whatever order they arrive.
#include "scatter_update.cl"

enum {
    END = -1,
    MAX_RUNS = 32,
    LONG_LIST_SHARE = 16 // A list with this part of all turns is quicker to find than to sort.
};

INLINE int merge_lists(global int *links, int a, int b) {
    int first = END;
    int last = END;
    while (a != END && b != END) {
        const int least = min(a, b);
        b = max(a, b);
        a = links[least];
        if (last == END) {
            first = least;
        } else {
            links[last] = least;
        }
        last = least;
    }
    if (last == END) {
        return max(a, b);
    }
    links[last] = max(a, b);
    return first;
}

// A merge sort, in which run i is empty or has 2^i updates.
INLINE int sort_list(global int *links, int pick) {
    int runs[MAX_RUNS];
    uint count = 0;
    for (; pick != END; count++) {
        int run = pick;
        pick = links[run];
        links[run] = END;
        int i = 0;
        for (; count >> i & 1; i++) {
            run = merge_lists(links, runs[i], run);
        }
        runs[i] = run;
    }
    for (int i = 0; count >> i; i++) {
        pick = count >> i & 1 ? merge_lists(links, runs[i], pick) : pick;
    }
    return pick;
}

INLINE bool is_long(global int *links, int pick, uint turns) {
    for (uint left = turns / LONG_LIST_SHARE; pick != END && left > 0; left--) {
        pick = links[pick];
    }
    return pick != END;
}

KERNEL(ulna_gpu_picks) {
    const int own = get_group_id(0) * GROUP + get_local_id(0);
    uint index;
    if (own >= p.count || !find_pick(&p, BUFFER(2), BUFFER(5), own, &index)) {
        return;
    }
    global int *place = &AT(i32, 1, BUFFER(3), index);
    const epilogue ending = EPILOGUE;
    if (PASS == 0) {
        atomic_xchg(place, END);
        return;
    }
#if COMBINES
    global int *links = &AT(i32, 1, BUFFER(4), 0);
    if (PASS == 1) {
        links[own] = atomic_xchg(place, own);
    } else if (*place == own && is_long(links, own, p.turns.value)) {
        uint rest = own;
        peel(&rest, p.inner);
        uint pick = own - peel(&rest, p.turns) * p.inner.value;
        for (uint turn = 0; turn < p.turns.value; turn++, pick += p.inner.value) {
            uint target;
            if (find_pick(&p, BUFFER(2), BUFFER(5), pick, &target) && target == index) {
                update(&p, &ending, BUFFER(0), BUFFER(1), pick, index);
            }
        }
    } else if (*place == own) {
        for (int pick = sort_list(links, own); pick != END; pick = links[pick]) {
            update(&p, &ending, BUFFER(0), BUFFER(1), pick, index);
        }
    }
#else
    if (PASS == 1) {
        atomic_max(place, own);
    } else if (*place == own) {
        update(&p, &ending, BUFFER(0), BUFFER(1), own, index);
    }
#endif
}
