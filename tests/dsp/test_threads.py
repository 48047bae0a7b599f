import threading

from gwtk.dsp.threads import get_core_count, open_thread_pool, parallel_map


def test_parallel_map_preserves_order_and_runs_nested_calls_serially():
    def run_nested_map(outer_index):
        return parallel_map(lambda inner_index: (outer_index, inner_index, threading.get_ident()), range(3))

    results = parallel_map(run_nested_map, range(20))
    assert [result[:2] for row in results for result in row] == [(i, j) for i in range(20) for j in range(3)]
    assert all(len({result[2] for result in row}) == 1 for row in results)


def test_thread_pool_divides_cores_among_workers():
    with open_thread_pool(2) as executor:
        assert executor.submit(get_core_count).result() == max(1, get_core_count() // 2)
