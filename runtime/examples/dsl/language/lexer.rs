//! From text to tokens.

use super::source::{Error, Position};
use logos::Logos;

#[derive(Logos, Clone, Copy, PartialEq)]
#[logos(skip r"[ \t]+")]
#[logos(skip(r"#[^\n]*", allow_greedy = true))]
#[rustfmt::skip]
pub enum Token {
    #[regex("[A-Za-z_][A-Za-z0-9_]*")] Name,
    #[regex("[0-9][0-9_]*")] Int,
    #[regex(r"[0-9][0-9_]*(\.[0-9]+([eE][+-]?[0-9]+)?|[eE][+-]?[0-9]+)")] Float,
    #[regex(r#""([^"\\\n]|\\[^\n])*""#)] Text,

    #[token("nil")] Nil,
    #[token("true")] True,
    #[token("false")] False,
    #[token("let")] Let,
    #[token("fn")] Fn,
    #[token("return")] Return,
    #[token("if")] If,
    #[token("else")] Else,
    #[token("while")] While,
    #[token("for")] For,
    #[token("in")] In,
    #[token("break")] Break,
    #[token("continue")] Continue,
    #[token("go")] Go,
    #[token("defer")] Defer,
    #[token("select")] Select,
    #[token("case")] Case,

    #[token("(")] OpenParen,
    #[token(")")] CloseParen,
    #[token("[")] OpenBracket,
    #[token("]")] CloseBracket,
    #[token("{")] OpenBrace,
    #[token("}")] CloseBrace,
    #[token(",")] Comma,
    #[token(":")] Colon,
    #[token("..")] Dots,
    #[token("<-")] Arrow,
    #[token("=")] Assign,
    #[token("+=")] PlusAssign,
    #[token("-=")] MinusAssign,
    #[token("+")] Plus,
    #[token("-")] Minus,
    #[token("*")] Star,
    #[token("/")] Slash,
    #[token("%")] Percent,
    #[token("==")] Equal,
    #[token("!=")] NotEqual,
    #[token("<")] Less,
    #[token("<=")] LessOrEqual,
    #[token(">")] Greater,
    #[token(">=")] GreaterOrEqual,
    #[token("!")] Not,
    #[token("&&")] And,
    #[token("||")] Or,

    #[token(";")] #[token("\n")] EndOfStatement,
    EndOfFile,
}

#[derive(Clone, Copy)]
pub struct Lexeme<'a> {
    pub token: Token,
    pub text: &'a str,
    pub at: Position,
}

/// The last one is [`Token::EndOfFile`]. As in Go, a line's end is a token only where a statement could end.
pub fn lex(source: &str) -> Result<Vec<Lexeme<'_>>, Error> {
    let mut lexemes: Vec<Lexeme> = Vec::new();
    for (token, span) in Token::lexer(source).spanned() {
        let at = span.start;
        let token = token.map_err(|()| match source[at..].chars().next().unwrap_or_default() {
            '"' => Error::new(at, "this string has no closing quote"),
            other => Error::new(at, format!("unexpected character {other:?}")),
        })?;
        let text = &source[span];
        if text != "\n" || lexemes.last().is_some_and(|last| can_end_statement(last.token)) {
            lexemes.push(Lexeme { token, text, at });
        }
    }
    lexemes.push(Lexeme { token: Token::EndOfFile, text: "", at: source.trim_end().len() });
    Ok(lexemes)
}

fn can_end_statement(token: Token) -> bool {
    use Token::*;
    matches!(token, Name | Int | Float | Text | Nil | True | False)
        || matches!(token, Return | Break | Continue | CloseParen | CloseBracket | CloseBrace)
}

/// The string that a [`Token::Text`] stands for.
pub fn unquote(lexeme: Lexeme) -> Result<String, Error> {
    let mut text = String::new();
    let mut characters = lexeme.text[1..lexeme.text.len() - 1].char_indices();
    while let Some((offset, character)) = characters.next() {
        text.push(match character {
            '\\' => match characters.next() {
                Some((_, 'n')) => '\n',
                Some((_, 'r')) => '\r',
                Some((_, 't')) => '\t',
                Some((_, plain @ ('\\' | '"'))) => plain,
                _ => return Err(Error::new(lexeme.at + 1 + offset, r#"the escapes are \n, \r, \t, \\ and \""#)),
            },
            plain => plain,
        });
    }
    Ok(text)
}
