"""Writers of test tables."""

import openpyxl
from openpyxl.utils.datetime import CALENDAR_MAC_1904


def write_rows_to_workbook(path, rows, is_1904=False):
    book = openpyxl.Workbook()
    if is_1904:
        book.epoch = CALENDAR_MAC_1904
    for row in rows:
        book.active.append(list(row))
    book.save(path)
    return path
