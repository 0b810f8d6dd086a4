//go:build !purego

#include "go_asm.h"
#include "textflag.h"

#define TEXT_AT  SI
#define TEXT_END R8
#define LAST_LOAD R9
#define MEMBER   R10
#define BUFFER   R11
#define ROW      R12
#define LEAF     R13
#define LEVEL    R14

// These are the offsets of a slice's length and capacity.
#define LEN 8
#define CAP 16

#define VECTOR(name) ·vectors+name(SB)

// ENDS_AT gives up unless the text has a comma or a closing brace at that address.
#define ENDS_AT(at) \
	CMPQ at, TEXT_END; \
	JAE  done;         \
	CMPB (at), $0x2c;  \
	JEQ  3(PC);        \
	CMPB (at), $0x7d;  \
	JNE  done

// A value changes no length until it is known to be whole, so that giving up leaves nothing behind.
//
// func appendMembers(b *Buffer, first *Member, visit uint64, text []byte, pos int) (end int, last *Member, count int)
TEXT ·appendMembers(SB), NOSPLIT, $0-80
	MOVQ $0, end+56(FP)
	MOVQ $0, last+64(FP)
	MOVQ $0, count+72(FP)
	MOVQ first+8(FP), MEMBER
	MOVQ b+0(FP), BUFFER
	MOVQ Buffer_rows(BUFFER), ROW
	MOVQ text_base+24(FP), TEXT_AT
	MOVQ text_len+32(FP), TEXT_END
	ADDQ TEXT_AT, TEXT_END
	ADDQ pos+48(FP), TEXT_AT
	CMPQ TEXT_AT, TEXT_END
	JAE  nothing

	// A load may pass the end of the text, but not the end of its page. It takes 32 bytes, after a space or a sign.
	LEAQ -1(TEXT_END), LAST_LOAD
	ORQ  $4095, LAST_LOAD
	SUBQ $33, LAST_LOAD

	VPBROADCASTB VECTOR(memberVectors_quote), Y4
	VPBROADCASTB VECTOR(memberVectors_backslash), Y5
	VPBROADCASTB VECTOR(memberVectors_space), Y6
	VPBROADCASTB VECTOR(memberVectors_zero), X7
	VPBROADCASTB VECTOR(memberVectors_nine), X8

value:
	CMPQ TEXT_AT, LAST_LOAD
	JA   done

	// The leaf must exist, lack this row, and have room for its level.
	MOVQ  Member_leafOffset(MEMBER), LEAF
	IMUL3Q $Leaf__size, (Buffer_leaves+LEN)(BUFFER), AX
	CMPQ  LEAF, AX
	JAE   done
	ADDQ  Buffer_leaves(BUFFER), LEAF
	CMPQ  ROW, Leaf_rows(LEAF)
	JLT   done
	CMPQ  ROW, (Leaf_Defs+CAP)(LEAF)
	JGE   done
	MOVWLZX Member_def(MEMBER), LEVEL

	MOVBLZX (TEXT_AT), AX
	CMPB    AX, $0x20
	JNE     first
	INCQ    TEXT_AT
	MOVBLZX (TEXT_AT), AX

first:
	CMPB AX, $0x22
	JNE  unquoted
	CMPB Member_kind(MEMBER), $const_stringMember
	JNE  timestamp

	// BX is the length of the leaf's data, with the bytes that have been copied.
	MOVQ Leaf_Data(LEAF), DI
	MOVQ (Leaf_Data+LEN)(LEAF), BX
	MOVQ (Leaf_Data+CAP)(LEAF), CX
	SUBQ $32, CX
	INCQ TEXT_AT

copy:
	CMPQ    BX, CX
	JGT     done
	VMOVDQU (TEXT_AT), Y0
	VMOVDQU Y0, (DI)(BX*1)

	// The comparison is signed, so it finds both control bytes and those outside ASCII.
	VPCMPGTB  Y0, Y6, Y1
	VPCMPEQB  Y0, Y4, Y2
	VPCMPEQB  Y0, Y5, Y3
	VPOR      Y1, Y2, Y2
	VPOR      Y2, Y3, Y3
	VPMOVMSKB Y3, DX
	TZCNTL    DX, DX
	JCC       copied
	ADDQ      $32, BX
	ADDQ      $32, TEXT_AT
	CMPQ      TEXT_AT, LAST_LOAD
	JBE       copy
	JMP       done

copied:
	ADDQ DX, BX
	CMPB (TEXT_AT)(DX*1), $0x22
	JNE  done
	LEAQ 1(TEXT_AT)(DX*1), TEXT_AT
	ENDS_AT(TEXT_AT)
	MOVQ (Leaf_Lens+LEN)(LEAF), CX
	CMPQ CX, (Leaf_Lens+CAP)(LEAF)
	JGE  done
	MOVQ BX, AX
	SUBQ (Leaf_Data+LEN)(LEAF), AX
	MOVQ BX, (Leaf_Data+LEN)(LEAF)
	MOVQ Leaf_Lens(LEAF), DI
	MOVL AX, (DI)(CX*4)
	INCQ CX
	MOVQ CX, (Leaf_Lens+LEN)(LEAF)

level:
	MOVQ Leaf_Defs(LEAF), DI
	MOVW LEVEL, (DI)(ROW*2)
	LEAQ 1(ROW), AX
	MOVQ AX, (Leaf_Defs+LEN)(LEAF)
	MOVQ AX, Leaf_rows(LEAF)
	MOVQ visit+16(FP), BX
	MOVQ BX, Member_SeenIn(MEMBER)
	MOVQ TEXT_AT, AX
	SUBQ text_base+24(FP), AX
	MOVQ AX, end+56(FP)
	MOVQ MEMBER, last+64(FP)
	INCQ count+72(FP)

	// The next key follows a comma and perhaps a space.
	MOVQ  Member_Next(MEMBER), MEMBER
	TESTQ MEMBER, MEMBER
	JZ    done
	CMPQ  TEXT_AT, LAST_LOAD
	JA    done
	CMPB  (TEXT_AT), $0x2c
	JNE   done
	INCQ  TEXT_AT
	CMPB  (TEXT_AT), $0x20
	JNE   key
	INCQ  TEXT_AT

key:
	MOVL      Member_keyMask(MEMBER), CX
	TESTL     CX, CX
	JZ        done
	VMOVDQU   (TEXT_AT), Y0
	VPCMPEQB  Member_key(MEMBER), Y0, Y0
	VPMOVMSKB Y0, DX
	ANDNL     CX, DX, DX
	JNZ       done
	CMPQ      BX, Member_SeenIn(MEMBER)
	JEQ       done
	MOVL      Member_keyLen(MEMBER), CX
	ADDQ      CX, TEXT_AT
	JMP       value

unquoted:
	CMPB AX, $0x39
	JA   word
	MOVBLZX Member_kind(MEMBER), DI
	SUBL $const_integerMember, DI
	CMPL DI, $(const_doubleMember-const_integerMember)
	JA   done

	// R15 is 1 for a negative number. DX marks the characters that are not digits, and BX counts the first digits.
	XORL      R15, R15
	CMPB      AX, $0x2d
	SETEQ     R15
	ADDQ      R15, TEXT_AT
	VMOVDQU   (TEXT_AT), X0
	VPSUBB    X7, X0, X0
	VPMINUB   X8, X0, X1
	VPCMPEQB  X0, X1, X1
	VPMOVMSKB X1, DX
	NOTL      DX
	TZCNTL    DX, BX
	JZ        done

	// Only a single digit may be a leading zero.
	MOVBLZX (TEXT_AT), AX
	XORL    $0x30, AX
	SHLL    $8, AX
	ORL     BX, AX
	SUBL    $2, AX
	CMPL    AX, $0xfe
	JB      done

	// CX becomes the number's length, AX its digits, and X1 the shuffle that aligns them.
	MOVL  BX, CX
	MOVL  BX, AX
	TESTL DI, DI
	JZ    digits
	CMPB  (TEXT_AT)(BX*1), $0x2e
	JNE   digits
	BLSRL DX, DX
	TZCNTL DX, CX
	LEAL  -1(CX), AX
	CMPL  AX, BX
	JEQ   done

digits:
	CMPB    CX, Member_maxLength(MEMBER)
	JA      done
	ADDQ    CX, TEXT_AT
	ENDS_AT(TEXT_AT)
	LEAQ    ·vectors(SB), DX
	VMOVDQU memberVectors_alignRight(DX)(AX*1), X1

	// The digits after a point are one place further on. AX becomes their number.
	SUBL         BX, AX
	DECL         BX
	VMOVD        BX, X2
	VPBROADCASTB X2, X2
	VPCMPGTB     X2, X1, X2
	VPSUBB       X2, X1, X1

	VPSHUFB    X1, X0, X0
	VPMADDUBSW memberVectors_tens(DX), X0, X0
	VPMADDWD   memberVectors_hundreds(DX), X0, X0
	VPACKUSDW  X0, X0, X0
	VPMADDWD   memberVectors_myriads(DX), X0, X0
	VMOVQ      X0, CX
	MOVL       CX, BX
	SHRQ       $32, CX
	IMUL3Q     $100000000, BX, BX
	ADDQ       CX, BX
	TESTL      DI, DI
	JNZ        double
	NEGQ       R15
	XORQ       R15, BX
	SUBQ       R15, BX
	JMP        number

	// Both operands are exact, so the quotient is the nearest float.
double:
	VCVTSI2SDQ BX, X0, X0
	VDIVSD     memberVectors_powers(DX)(AX*8), X0, X0
	VMOVQ      X0, BX
	SHLQ       $63, R15
	ORQ        R15, BX

number:
	MOVQ (Leaf_Nums+LEN)(LEAF), CX
	CMPQ CX, (Leaf_Nums+CAP)(LEAF)
	JGE  done
	MOVQ Leaf_Nums(LEAF), DI
	MOVQ BX, (DI)(CX*8)
	INCQ CX
	MOVQ CX, (Leaf_Nums+LEN)(LEAF)
	JMP  level

timestamp:
	CMPB      Member_kind(MEMBER), $const_timestampMember
	JNE       done
	VMOVDQU   1(TEXT_AT), X0
	VPCMPEQB  Member_date(MEMBER), X0, X0
	VPMOVMSKB X0, DX
	NOTL      DX
	TESTL     $0x7ff, DX
	JNZ       done

	// CX counts the characters that are as they should be. The seconds end at 8, and a fraction needs a digit.
	LEAQ      ·vectors(SB), DI
	VMOVDQU   12(TEXT_AT), X0
	VPXOR     memberVectors_clockZeros(DI), X0, X0
	VPMINUB   memberVectors_clockMost(DI), X0, X1
	VPCMPEQB  X0, X1, X1
	VPMOVMSKB X1, DX
	NOTL      DX
	TZCNTL    DX, CX
	CMPL      CX, $8
	JB        done
	CMPL      CX, $9
	JEQ       done
	LEAQ      12(TEXT_AT)(CX*1), TEXT_AT
	XORL      AX, AX
	CMPB      (TEXT_AT), $0x5a
	SETEQ     AX
	CMPB      (TEXT_AT)(AX*1), $0x22
	JNE       done
	LEAQ      1(TEXT_AT)(AX*1), TEXT_AT
	ENDS_AT(TEXT_AT)

	// What follows those characters becomes zeros.
	VMOVD        CX, X1
	VPBROADCASTB X1, X1
	VPCMPGTB     (memberVectors_alignRight+16)(DI), X1, X1
	VPAND        X1, X0, X0
	VPSHUFB      memberVectors_clockOrder(DI), X0, X0
	VPMADDUBSW   memberVectors_clockTens(DI), X0, X0
	VPMADDWD     memberVectors_clockUnits(DI), X0, X0
	VPHADDD      X0, X0, X0
	VMOVQ        X0, CX
	MOVL         CX, BX
	CMPL         BX, $const_secondsPerDay
	JAE          done
	SHRQ         $32, CX
	IMUL3Q       $1000000, BX, BX
	ADDQ         CX, BX
	ADDQ         Member_midnight(MEMBER), BX
	JMP          number

word:
	CMPL (TEXT_AT), $0x6c6c756e // null
	JNE  boolean
	CMPB Member_required(MEMBER), $0
	JNE  done
	ADDQ $4, TEXT_AT
	ENDS_AT(TEXT_AT)
	DECL LEVEL
	JMP  level

	// Nothing branches on the value, which is often hard to predict.
boolean:
	CMPB  Member_kind(MEMBER), $const_booleanMember
	JNE   done
	XORL  BX, BX
	XORL  CX, CX
	CMPL  (TEXT_AT), $0x65757274 // true
	SETEQ BX
	MOVQ  $0x65736c6166000000, DX // false
	MOVQ  (TEXT_AT), AX
	SHLQ  $24, AX
	CMPQ  AX, DX
	SETEQ CX
	LEAQ  4(TEXT_AT)(CX*1), TEXT_AT
	ORL   BX, CX
	JZ    done
	ENDS_AT(TEXT_AT)
	JMP   number

done:
	VZEROUPPER

nothing:
	RET
